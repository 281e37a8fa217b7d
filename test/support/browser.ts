import { execFileSync } from 'node:child_process';
import { type Browser, type BrowserContextOptions, chromium } from 'playwright-core';

/** The Chromium on PATH. Share one across a file, and close it at the end. */
export function launchBrowser() {
  const executablePath = execFileSync('sh', ['-c', 'command -v chromium'], { encoding: 'utf8' }).trim();
  return chromium.launch({ executablePath });
}

/**
 * A page in a fresh context, signed in with `key`. A request to any origin but that of `url` is never sent.
 * `problems` collects those requests, uncaught errors, dialogs and breaches of the content policy.
 */
export async function openPage(
  browser: Browser,
  url: string,
  { key, ...options }: BrowserContextOptions & { key?: string } = {},
) {
  const { origin } = new URL(url);
  const httpCredentials = key ? { username: '', password: key } : undefined;
  const context = await browser.newContext({ baseURL: origin, httpCredentials, ...options });
  const problems: string[] = [];
  await context.route(
    (address) => address.origin !== origin,
    (route) => {
      problems.push(`Foreign request: ${route.request().url()}`);
      return route.abort();
    },
  );
  const page = await context.newPage();
  page.on('pageerror', (error) => problems.push(`Uncaught: ${error.message}`));
  page.on('dialog', (dialog) => {
    problems.push(`Dialog: ${dialog.message()}`);
    return dialog.dismiss();
  });
  page.on('console', (message) => {
    if (/Content.Security.Policy|Trusted ?(Type|HTML|Script)/i.test(message.text())) problems.push(message.text());
  });
  await page.goto(url);
  return { page, problems };
}
