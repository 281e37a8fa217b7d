import type { Route } from '../http/route.js';

export const openAiRoutes: Route[] = [];
