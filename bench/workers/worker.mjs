// A BullMQ worker around one contender's agent loop: no checkpoints and no budgets.
import { Worker } from 'bullmq';
import { Redis } from 'ioredis';

const [contender, redisUrl, baseURL, concurrency] = process.argv.slice(2);
const runAgent = (await import(`./${contender}.mjs`)).default(baseURL);
const connection = new Redis(redisUrl, { maxRetriesPerRequest: null });
const worker = new Worker('jobs', (job) => runAgent(job.data.prompt), { connection, concurrency: Number(concurrency) });
await worker.waitUntilReady();
console.log('ready');
