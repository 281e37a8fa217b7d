FROM node:24-bookworm-slim AS build
WORKDIR /app
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts --no-audit --no-fund
COPY . .
RUN npm run build && npm prune --omit=dev --ignore-scripts --no-audit --no-fund

FROM node:24-bookworm-slim
WORKDIR /app
COPY --from=build /app ./
RUN ln -s /app/dist/cli/main.js /usr/local/bin/stipend
# On this address Stipend refuses to start without a key.
ENV NODE_ENV=production STIPEND_HOST=0.0.0.0
USER node
EXPOSE 3000 9464
ENTRYPOINT ["stipend"]
CMD ["api"]
