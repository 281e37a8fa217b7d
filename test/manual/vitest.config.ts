import { defineConfig } from 'vitest/config';

// Run by hand, one file at a time: `npm run chaos` and `npm run fixture`.
export default defineConfig({
  test: {
    include: ['test/manual/*.run.ts'],
    globalSetup: 'test/support/global-setup.ts',
    maxConcurrency: 4,
    testTimeout: 600_000,
    disableConsoleIntercept: true,
  },
});
