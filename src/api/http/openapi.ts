import { z } from 'zod';
import { errorSchema } from './errors.js';
import type { Route } from './route.js';

const WHO = {
  anyone: 'Needs no key.',
  user: 'A key sees its own work.',
  metrics: 'Needs a metrics or admin key.',
  admin: 'Needs an admin key.',
};

export function describeApi(routes: readonly Route[]): object {
  const paths: Record<string, Record<string, object>> = {};
  for (const route of routes) paths[route.path] = { ...paths[route.path], [route.method]: describeOperation(route) };
  return {
    openapi: '3.1.0',
    info: {
      title: 'Stipend',
      version: '1',
      description: 'Runs batches of tool-using LLM agents under a budget that they cannot exceed.',
    },
    paths,
    security: [{ bearer: [] }, { basic: [] }],
    components: {
      securitySchemes: { bearer: { type: 'http', scheme: 'bearer' }, basic: { type: 'http', scheme: 'basic' } },
      responses: {
        Error: {
          description: 'A refusal or a failure.',
          content: contentOf({ 'application/json': errorSchema }, 'output'),
        },
      },
    },
  };
}

function describeOperation({
  path,
  summary,
  access = 'admin',
  query,
  headers = {},
  body,
  accepts,
  returns,
  statuses = [200],
}: Route): object {
  const inPath = [...path.matchAll(/\{(\w+)\}/g)].map(([, name]) => ({
    name,
    in: 'path',
    required: true,
    schema: { type: 'string' },
  }));
  const inQuery = Object.entries((query && jsonSchemaOf(query, 'output').properties) ?? {}).map(([name, schema]) => ({
    name,
    in: 'query',
    schema,
  }));
  const inHeaders = Object.entries(headers).map(([name, description]) => ({
    name,
    in: 'header',
    description,
    schema: { type: 'string' },
  }));
  const bodies = body ? { 'application/json': body } : accepts;
  const replies = Array.isArray(returns)
    ? Object.fromEntries(returns.map((type) => [type, z.string()]))
    : { 'application/json': returns };
  const success = { description: 'Success.', content: contentOf(replies, 'output') };
  return {
    summary,
    description: WHO[access],
    security: access === 'anyone' ? [] : undefined,
    parameters: [...inPath, ...inQuery, ...inHeaders],
    requestBody: bodies && { content: contentOf(bodies, 'input') },
    responses: {
      ...Object.fromEntries(statuses.map((status) => [status, success])),
      default: { $ref: '#/components/responses/Error' },
    },
  };
}

function contentOf(schemas: Record<string, z.ZodType>, io: 'input' | 'output'): object {
  return Object.fromEntries(
    Object.entries(schemas).map(([type, schema]) => [type, { schema: jsonSchemaOf(schema, io) }]),
  );
}

function jsonSchemaOf(schema: z.ZodType, io: 'input' | 'output'): z.core.JSONSchema.BaseSchema {
  const { $schema: _dialect, ...described } = z.toJSONSchema(schema, { io, unrepresentable: 'any' });
  return described;
}
