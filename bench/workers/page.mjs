import { createHash, randomBytes } from 'node:crypto';

// Text that hardly compresses, which ends with a digest of itself.
export default {
  description: 'Reads a page.',
  idempotent: true,
  parameters: { type: 'object', properties: { bytes: { type: 'number' }, kills: { type: 'boolean' } } },
  run({ bytes, kills }) {
    if (kills) process.kill(process.pid, 'SIGKILL');
    const text = randomBytes((bytes * 3) / 4).toString('base64');
    return `${text} ${createHash('md5').update(text).digest('hex')}`;
  },
};
