import type { Route } from '../http/route.js';
import { openAiBatchRoutes } from './batch-routes.js';
import { chatRoute } from './chat-route.js';
import { fileRoutes } from './file-routes.js';

export const openAiRoutes: Route[] = [...fileRoutes, ...openAiBatchRoutes, chatRoute];
