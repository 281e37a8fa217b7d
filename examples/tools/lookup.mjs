import { createHash } from 'node:crypto';

const SECTORS = ['software', 'farming', 'shipping', 'energy', 'retail', 'medicine'];

export default {
  description: 'Looks up a company or any other subject. The data is made up, for trying Stipend.',
  parameters: {
    type: 'object',
    properties: { query: { type: 'string', description: 'What to look up.' } },
    required: ['query'],
  },
  idempotent: true,
  run({ query }) {
    const seed = createHash('sha256').update(query).digest();
    return {
      query,
      sector: SECTORS[seed[0] % SECTORS.length],
      founded: 1950 + (seed[1] % 70),
      employees: 10 + (seed.readUInt16BE(2) % 5000),
      note: 'This data is made up.',
    };
  },
};
