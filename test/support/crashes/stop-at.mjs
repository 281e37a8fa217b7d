// Preloaded with --import. STOP_AT lists patterns, which are matched in turn against what the process sends to its
// stores. Just before it would send what matches the last, it gets STOP_SIGNAL, or else kill -9.
import { Worker } from 'node:worker_threads';
import { Redis } from 'ioredis';
import pg from 'pg';

const patterns = JSON.parse(process.env.STOP_AT).map((source) => new RegExp(source));

function watch(sender, method, textOf) {
  const send = sender.prototype[method];
  sender.prototype[method] = function (...args) {
    if (patterns[0]?.test(textOf(args[0]) ?? '') && patterns.shift() && patterns.length === 0) {
      console.log('Stopping here.');
      process.kill(process.pid, process.env.STOP_SIGNAL ?? 'SIGKILL');
    }
    return send.apply(this, args);
  };
}

watch(Worker, 'postMessage', (question) => question?.sql);
watch(pg.Client, 'query', (sql) => sql);
// A script's name is among its packed arguments.
watch(Redis, 'sendCommand', ({ name, args }) => `redis ${name} ${args.filter(Buffer.isBuffer).join()}`);
