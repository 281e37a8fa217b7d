import type { ErrorRequestHandler } from 'express';
import { z } from 'zod';
import { withoutSecrets } from '../../shared/config/secrets.js';
import { invalid, Refusal } from '../../shared/domain/refusal.js';
import type { Services } from '../services.js';

export const errorSchema = z.object({
  error: z.object({
    code: z.string(),
    message: z.string(),
    param: z.string().nullable(),
    rows: z.array(z.object({ line: z.int(), message: z.string() })).optional(),
  }),
});

/** What ioredis and Redis say when a command could not be carried out through no fault of ours. */
const REDIS_AWAY =
  /^(Command timed out|Stream isn't writeable|Connection is closed|Command aborted|Reached the max retries|LOADING|BUSY|READONLY|MISCONF)/;

/** The refusal that an error amounts to, or undefined for a bug. */
export function asRefusal(error: unknown): Refusal | undefined {
  if (error instanceof Refusal) return error;
  if (error instanceof URIError) return invalid(null, 'The path is not valid percent-encoding.');
  const message = error instanceof Error ? error.message : '';
  if (message.startsWith('OOM'))
    return new Refusal('unavailable', 'Redis is full. Delete ended batches, or raise its maxmemory.');
  return REDIS_AWAY.test(message)
    ? new Refusal('unavailable', 'Redis is not answering. Try again shortly.')
    : undefined;
}

export function answerErrors({ config, log }: Services): ErrorRequestHandler {
  return (error, request, response, _next) => {
    const refusal = asRefusal(error);
    if (!refusal) log.error({ err: error, method: request.method, path: request.path }, 'A request broke down.');
    if (response.headersSent) return void response.destroy();

    const {
      status = 500,
      code = 'internal_error',
      message = 'Stipend itself failed. Its log says why.',
      param = null,
      rows,
    } = refusal ?? {};
    if (status === 401) response.set('www-authenticate', 'Basic realm="Stipend"');
    // A message may quote what the caller sent.
    const body = withoutSecrets(JSON.stringify({ error: { code, message, param, rows } }), config.secrets);
    response.status(status).type('json').send(body);
  };
}
