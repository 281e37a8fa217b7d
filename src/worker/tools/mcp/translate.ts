import { createHash } from 'node:crypto';
import {
  type CallToolResult,
  type ContentBlock,
  ProtocolError,
  ProtocolErrorCode,
  SdkHttpError,
} from '@modelcontextprotocol/client';
import { toolNameSchema } from '../../../shared/domain/messages.js';
import type { ToolOutcome } from '../../agent/tool-port.js';
import { failureOfStatus, networkFailure } from '../network.js';
import { CUT_OFF } from './http-transport.js';

/** MCP allows dots, slashes and long names; providers do not. A digest keeps names apart that would become one. */
export function providerName(name: string, allNames: string[]): string {
  if (toolNameSchema.safeParse(name).success) return name;
  const plain = plainName(name);
  if (plain.length <= 64 && !allNames.some((other) => other !== name && plainName(other) === plain)) return plain;
  return `${plain.slice(0, 55)}_${createHash('sha256').update(name).digest('hex').slice(0, 8)}`;
}

function plainName(name: string): string {
  return name.replace(/[^\w-]/g, '_');
}

/** Structured content repeats the other content, binary data included, so it is used only where there is none. */
export function textOfResult({ content, structuredContent }: CallToolResult): string {
  const parts = content.map(textOfBlock);
  if (structuredContent !== undefined && !parts.some(Boolean)) return JSON.stringify(structuredContent);
  return parts.join('\n');
}

function textOfBlock(block: ContentBlock): string {
  switch (block.type) {
    case 'text':
      return block.text;
    case 'resource_link':
      return `[Link to ${block.name}: ${block.uri}]`;
    case 'resource': {
      const { resource } = block;
      return 'text' in resource ? resource.text : describeBinary(resource.uri, resource.mimeType, resource.blob);
    }
    default:
      return describeBinary(block.type, block.mimeType, block.data);
  }
}

function describeBinary(what: string, mimeType: string | undefined, base64: string): string {
  return `[Not shown: ${what}, ${mimeType ?? 'binary'}, ${Buffer.byteLength(base64, 'base64')} bytes]`;
}

/** The protocol says 404 for a session that the server no longer knows. Many servers say 400. */
export function isExpiredSession(error: unknown): boolean {
  if (!(error instanceof SdkHttpError)) return false;
  return error.status === 404 || (error.status === 400 && /session|not initialized/i.test(error.message));
}

export function failureOf(error: unknown): ToolOutcome {
  if (error instanceof SdkHttpError) {
    return { content: `The tool answered HTTP ${error.status}.`, failure: failureOfStatus(error.status) };
  }
  if (error instanceof ProtocolError && error.code !== CUT_OFF) {
    const failure = error.code === ProtocolErrorCode.InvalidParams ? 'rejected' : 'error';
    return { content: `The tool failed: ${error.message}`, failure };
  }
  return networkFailure(error);
}
