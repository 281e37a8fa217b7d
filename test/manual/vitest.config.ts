import { defineConfig } from 'vitest/config';

// Too long for `npm test`. Each has a script, such as `npm run chaos`.
export default defineConfig({
  test: {
    include: ['test/manual/*.run.ts', 'test/failures/*.test.ts'],
    maxWorkers: 2,
    hookTimeout: 60_000,
    globalSetup: 'test/support/global-setup.ts',
    maxConcurrency: 4,
    testTimeout: 600_000,
    disableConsoleIntercept: true,
  },
});
