import { type ChildProcessWithoutNullStreams, spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { type JSONRPCMessage, ReadBuffer, serializeMessage, type Transport } from '@modelcontextprotocol/client';
import { getDefaultEnvironment } from '@modelcontextprotocol/client/stdio';
import type { McpServer } from '../../../shared/config/config.js';

/** A longer message ends the connection, and with it every other call in flight. */
const MAX_MESSAGE_BYTES = 64 * 1024 * 1024;
const TERM_AFTER_MS = 1000;
const KILL_AFTER_MS = 2000;

/**
 * Runs a server in a process group of its own, which the client's transport cannot do. A Ctrl-C meant for the worker
 * then spares the calls in flight, and closing also ends whatever a launcher such as `npx` has started.
 */
export class StdioTransport implements Transport {
  onclose?: () => void;
  onmessage?: (message: JSONRPCMessage) => void;
  private child: ChildProcessWithoutNullStreams | undefined;
  private readonly received = new ReadBuffer({ maxBufferSize: MAX_MESSAGE_BYTES });

  constructor(
    private readonly server: Extract<McpServer, { command: string }>,
    private readonly onStderr: (line: string) => void,
  ) {}

  async start(): Promise<void> {
    const { command, args, cwd, env } = this.server;
    // The default is HOME, LOGNAME, PATH, SHELL, TERM and USER, so a server sees none of our keys.
    const child = spawn(command, args, { cwd, env: { ...getDefaultEnvironment(), ...env }, detached: true });
    this.child = child;
    child.on('close', () => {
      this.child = undefined;
      this.onclose?.();
    });
    await once(child, 'spawn');
    child.stdin.on('error', () => this.close());
    child.stdout.on('data', (chunk) => this.receive(chunk));
    createInterface({ input: child.stderr }).on('line', this.onStderr);
  }

  async send(message: JSONRPCMessage): Promise<void> {
    if (!this.child) throw new Error('The server has exited.');
    this.child.stdin.write(serializeMessage(message));
  }

  async close(): Promise<void> {
    if (!this.child?.pid) return;
    this.child.stdin.end();
    setTimeout(() => this.signalGroup('SIGTERM'), TERM_AFTER_MS).unref();
    setTimeout(() => this.signalGroup('SIGKILL'), KILL_AFTER_MS).unref();
  }

  private receive(chunk: Buffer): void {
    try {
      this.received.append(chunk);
    } catch {
      void this.close();
    }
    for (let message = this.nextMessage(); message; message = this.nextMessage()) this.onmessage?.(message);
  }

  private nextMessage(): JSONRPCMessage | null {
    for (;;) {
      try {
        return this.received.readMessage();
      } catch {
        // Some servers log JSON among their messages. The line has been consumed.
      }
    }
  }

  private signalGroup(signal: NodeJS.Signals): void {
    try {
      if (this.child?.pid) process.kill(-this.child.pid, signal);
    } catch {
      // The group has just ended.
    }
  }
}
