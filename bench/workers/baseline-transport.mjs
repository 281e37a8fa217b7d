import { createDispatcher, undiciFetch } from '../../dist/worker/model/undici-fetch.js';
import baseline from './baseline.mjs';

export default (baseURL) => baseline(baseURL, undiciFetch(createDispatcher()));
