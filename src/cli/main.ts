#!/usr/bin/env node
import { tuneGarbageCollector } from './garbage-collector.js';

// V8 plans its first idle collection as soon as the heap grows, so this comes before the program is loaded.
tuneGarbageCollector();
await import('./program.js');
