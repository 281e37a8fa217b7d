import { createHash } from 'node:crypto';
import {
  type CallToolResult,
  type ContentBlock,
  ProtocolError,
  ProtocolErrorCode,
  SdkError,
  SdkErrorCode,
  SdkHttpError,
} from '@modelcontextprotocol/client';
import { ExactNumber, parseJson, revealNumbers, stringifyJson } from '../../../shared/domain/json.js';
import { toolNameSchema } from '../../../shared/domain/messages.js';
import type { ToolOutcome } from '../../agent/tool-port.js';
import { failureOfStatus, networkFailure } from '../network.js';
import { CUT_OFF } from './http-transport.js';

const NEEDS_INPUT = [SdkErrorCode.CapabilityNotSupported, SdkErrorCode.InputRequiredRoundsExceeded];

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

/** Structured content is added unless it only repeats the other content, as it often does. */
export function textOfResult({ content, structuredContent }: CallToolResult): string {
  const parts = content.map(textOfBlock);
  if (structuredContent === undefined) return parts.join('\n');
  const structured = revealNumbers(JSON.stringify(structuredContent));
  if (parts.includes(structured)) return parts.join('\n');
  const shown = new Set([...leavesOf(content), ...parts.flatMap(leavesOfText)]);
  if (leavesOfText(structured).every((leaf) => shown.has(leaf)) && content.length > 0) return parts.join('\n');
  const binaries = new Set<unknown>(content.map((block) => ('data' in block ? block.data : undefined)));
  const withoutBinaries = (_key: string, value: unknown): unknown => (binaries.has(value) ? '[Not shown]' : value);
  return [...parts.filter(Boolean), revealNumbers(stringifyJson(structuredContent, withoutBinaries))].join('\n');
}

function leavesOfText(text: string): string[] {
  try {
    return leavesOf(parseJson(text));
  } catch {
    return [];
  }
}

/** The strings, numbers and other values that hold no more, each as text. */
function leavesOf(value: unknown): string[] {
  const parts = typeof value === 'object' && value && !(value instanceof ExactNumber) ? Object.values(value) : [];
  if (parts.length > 0) return parts.flatMap(leavesOf);
  return [typeof value === 'string' ? value : stringifyJson(value)];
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

/** A server that speaks only the revision of 2026-07-28 turns down the older handshake, each in its own way. */
export function mayWantNewerRevision(error: unknown): boolean {
  return error instanceof SdkHttpError
    ? [400, 404].includes(error.status)
    : error instanceof ProtocolError && error.code !== CUT_OFF;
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
  if (error instanceof SdkError && NEEDS_INPUT.includes(error.code)) {
    return { content: 'The tool asked for input from a person, and there is none to ask.', failure: 'rejected' };
  }
  return networkFailure(error);
}
