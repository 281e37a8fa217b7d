import { openConnections } from '../../dist/worker/connections.js';
import { headersFor } from '../../dist/worker/model/transport/provider-client.js';
import { undiciFetch } from '../../dist/worker/model/transport/undici-fetch.js';
import baseline from './baseline.mjs';

export default (baseURL) => baseline(baseURL, undiciFetch(openConnections({}), headersFor({})));
