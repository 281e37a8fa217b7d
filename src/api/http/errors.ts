import type { ErrorRequestHandler, Request, Response } from 'express';
import { z } from 'zod';
import type { Config } from '../../shared/config/config.js';
import { withoutSecrets } from '../../shared/config/secrets.js';
import { invalid, Refusal, type RowProblem } from '../../shared/domain/refusal.js';
import { describeRedisFault } from '../../shared/store/faults.js';
import type { Services } from '../services.js';

export const errorSchema = z.object({
  error: z.object({
    code: z.string(),
    message: z.string(),
    param: z.string().nullable(),
    rows: z.array(z.object({ line: z.int(), message: z.string() })).optional(),
  }),
});

export interface Failure {
  status: number;
  code: string;
  message: string;
  param?: string | null;
  rows?: RowProblem[];
}

const BUG: Failure = { status: 500, code: 'internal_error', message: 'Stipend itself failed. Its log says why.' };

/** The refusal that an error amounts to, or undefined for a bug. */
export function asRefusal(error: unknown): Refusal | undefined {
  if (error instanceof Refusal) return error;
  if (error instanceof URIError) return invalid(null, 'The path is not valid percent-encoding.');
  if ((error as NodeJS.ErrnoException | undefined)?.code === 'ENOSPC')
    return new Refusal('unavailable', 'The disk for temporary files is full. Nothing was stored.');
  const fault = describeRedisFault(error);
  return fault ? new Refusal('unavailable', `${fault} Try again shortly.`) : undefined;
}

export function answerErrors({ config, log }: Services): ErrorRequestHandler {
  return (error, request, response, _next) => {
    const refusal = asRefusal(error);
    if (!refusal) log.error({ err: error, method: request.method, path: request.path }, 'A request broke down.');
    if (response.headersSent) return void response.destroy();
    sendError(request, response, config, refusal ?? BUG);
  };
}

export function sendError(request: Request, response: Response, { secrets }: Config, failure: Failure): void {
  const { status, code, message, param = null, rows } = failure;
  if (status === 401) response.set('www-authenticate', 'Basic realm="Stipend"');
  const forOpenAi = /^\/openai\//i.test(request.path);
  // OpenAI's clients would try a conflict again, and get the same answer.
  if (forOpenAi && status < 500) response.set('x-should-retry', 'false');
  const error = forOpenAi
    ? { message, type: openAiType(status), param, code }
    : { code, message, param, rows: rows?.map(({ line, message }) => ({ line, message })) };
  // A message may quote what the caller sent.
  response
    .status(status)
    .type('json')
    .send(withoutSecrets(JSON.stringify({ error }), secrets));
}

function openAiType(status: number): string {
  if (status === 429) return 'insufficient_quota';
  return status < 500 ? 'invalid_request_error' : 'server_error';
}
