const OPERATIONS = {
  add: (a, b) => a + b,
  subtract: (a, b) => a - b,
  multiply: (a, b) => a * b,
  divide: (a, b) => a / b,
};

export default {
  description: 'Does arithmetic on two numbers. An example for trying Stipend, whose demo data is made up.',
  parameters: {
    type: 'object',
    properties: {
      operation: { type: 'string', enum: Object.keys(OPERATIONS) },
      a: { type: 'number' },
      b: { type: 'number' },
    },
    required: ['operation', 'a', 'b'],
  },
  idempotent: true,
  run({ operation, a, b }) {
    const result = OPERATIONS[operation](a, b);
    if (!Number.isFinite(result)) throw new Error(`Cannot ${operation} ${a} and ${b}: the result is not finite.`);
    return { result };
  },
};
