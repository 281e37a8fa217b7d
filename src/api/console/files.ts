import { readdirSync, readFileSync } from 'node:fs';
import type { Response } from 'express';
import { found } from '../routes/find.js';

const PUBLIC_FOLDER = new URL('../../../src/api/console/public/', import.meta.url);
const FILES = new Map(readdirSync(PUBLIC_FOLDER).map((name) => [name, readFileSync(new URL(name, PUBLIC_FOLDER))]));

/** With Trusted Types required and no policy allowed, the browser itself refuses to turn any string into markup. */
const CONTENT_POLICY = [
  "default-src 'none'",
  "script-src 'self'",
  "style-src 'self'",
  "img-src 'self'",
  "connect-src 'self'",
  "base-uri 'none'",
  "form-action 'none'",
  "frame-ancestors 'none'",
  "require-trusted-types-for 'script'",
  "trusted-types 'none'",
].join('; ');

export function sendFile(name: string, response: Response): void {
  const bytes = found(FILES.get(name), 'file', name);
  response.set('content-security-policy', CONTENT_POLICY).type(name).send(bytes);
}
