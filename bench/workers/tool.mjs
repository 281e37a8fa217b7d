// The in-process tool that every contender calls. As a default export it is also a Stipend module tool.
export default {
  description: 'Looks up a record.',
  parameters: {
    type: 'object',
    properties: { turn: { type: 'number' } },
    required: ['turn'],
    additionalProperties: false,
  },
  run: ({ turn }) => `record ${turn}`,
};
