import { BUILT_IN_PROVIDERS } from '../config/built-in-providers.js';
import type { Config } from '../config/config.js';
import { type Budget, givenLimits, type JobFields, type JobSpec } from '../domain/job-request.js';
import { type Limits, underCeilings } from '../domain/limits.js';
import type { JsonObject } from '../domain/messages.js';
import { invalid } from '../domain/refusal.js';
import { refuseWebhookUrl } from '../domain/webhook-address.js';
import { describeUnpriced, type Obstacle, whyUnbounded } from '../pricing/boundable.js';
import { type Prices, splitModel } from '../pricing/prices.js';
import { checkSchema } from '../schema/schema.js';
import { storedBudget } from '../store/records.js';
import { checkMessages, checkParams, checkParamsFitApi, checkTools } from './checks.js';

export interface ResolvedJob {
  spec: JobSpec;
  budget: Budget | undefined;
}

/** Why a job, or one of its sub-agents, cannot run under any budget, or under one in dollars. */
export interface Obstacles {
  unbounded: Obstacle | undefined;
  unpriced: Obstacle | undefined;
}

interface Sources {
  overrides?: JobFields;
  defaults?: JobFields;
  input?: JsonObject | null;
}

/** The one door: single jobs, rows, retries and sub-agents all get their fields and their checks here. */
export class Resolver {
  constructor(
    readonly config: Config,
    readonly prices: Prices,
  ) {}

  /** Each field comes whole from the first source that has it. */
  resolve(own: JobFields, { overrides = {}, defaults = {}, input = null }: Sources = {}): ResolvedJob {
    const agent = this.agent(overrides.agent ?? own.agent ?? defaults.agent ?? this.config.defaults.agent);
    // Whoever overrides the agent means its model too, and must not be billed for the one in a row.
    const over = overrides.agent === undefined ? [overrides] : [overrides, agent];
    const layers = [...over, own, defaults, agent, this.config.defaults];
    const field = <Name extends keyof JobFields>(name: Name): JobFields[Name] =>
      layers.find((layer) => layer[name] !== undefined)?.[name];

    const opening = layers.find((layer) => layer.prompt ?? layer.messages);
    if (!opening) throw invalid('prompt', 'A job needs a prompt or messages.');
    const model = field('model');
    if (!model)
      throw invalid(
        'model',
        'A job needs a model, such as "openai:gpt-5-mini", or an agent. The agent "demo" needs no key.',
      );
    const spec: JobSpec = {
      model,
      instructions: field('instructions') ?? null,
      messages: opening.messages ?? [{ role: 'user', content: opening.prompt as string }],
      tools: field('tools') ?? [],
      limits: this.limits(firstLimits(layers)),
      default_limits: firstLimits(layers.filter((layer) => layer !== own)),
      max_output_tokens: field('max_output_tokens') ?? null,
      params: field('params') ?? {},
      output_schema: field('output_schema') ?? null,
      wrap_up: field('wrap_up') ?? false,
      stream: field('stream') ?? false,
      custom_id: field('custom_id') ?? null,
      metadata: field('metadata') ?? {},
      webhook_url: field('webhook_url') ?? null,
      input,
    };
    this.check(spec);
    return { spec, budget: field('budget') };
  }

  subAgent(tool: { agent: string; limits?: Limits }, task: string): ResolvedJob {
    const { spec, budget } = this.resolve({ agent: tool.agent, prompt: task, limits: tool.limits });
    return { spec: { ...spec, custom_id: null, webhook_url: null }, budget };
  }

  agent(name: string | undefined): JobFields {
    const agent = name === undefined ? {} : this.config.agents.get(name);
    if (agent) return agent;
    throw invalid(
      'agent',
      `There is no agent "${name}". The configured ones are: ${[...this.config.agents.keys()].join(', ')}.`,
    );
  }

  limits(limits: Limits): Limits {
    return underCeilings(limits, this.config.ceilings);
  }

  /** The budgets of a key and the pool, which lie over all of that key's work. */
  standingBudgets(owner: string | undefined): (Budget | undefined)[] {
    return [this.config.budget, this.config.keys.find((key) => key.name === owner)?.budget];
  }

  /** Refuses a job that one of these budgets, or one of its sub-agents' own, could not bound. */
  requireBoundable(spec: JobSpec, budgets: (Budget | undefined | null)[], seen = new Set<string>()): Obstacles {
    const { provider, name } = splitModel(spec.model, this.config);
    const found: Obstacles = {
      unbounded: whyUnbounded(spec, this.config),
      unpriced: this.prices.of(spec.model).price ? undefined : describeUnpriced(spec.model, `${provider}:${name}`),
    };
    refuseUnder(budgets, found);
    for (const toolName of spec.tools) {
      const tool = typeof toolName === 'string' && !seen.has(toolName) && this.config.tools.get(toolName);
      if (!tool || !('agent' in tool)) continue;
      const child = this.subAgent(tool, 'task');
      const below = this.requireBoundable(child.spec, [...budgets, child.budget], seen.add(toolName));
      found.unbounded ??= below.unbounded;
      found.unpriced ??= below.unpriced;
    }
    return found;
  }

  /** The fields that a job's record starts with. */
  recordOf({ spec, budget }: ResolvedJob): object {
    const { label, price } = this.prices.of(spec.model);
    const { usd, tokens } = storedBudget(budget ?? {});
    return {
      label,
      budget_usd: usd,
      budget_tokens: tokens,
      hooked: spec.webhook_url ? true : undefined,
      unpriced: price ? undefined : true,
    };
  }

  private check(spec: JobSpec): void {
    const { provider } = splitModel(spec.model, this.config);
    const providerConfig = this.config.providers.get(provider);
    if (!providerConfig) {
      const variable = BUILT_IN_PROVIDERS.get(provider)?.key_variable;
      throw invalid(
        'model',
        `"${spec.model}" is a model of ${provider}, which is switched off. Set ${variable} and start Stipend again, or name another provider, as in "demo:agent".`,
      );
    }
    checkMessages(spec.messages);
    checkTools(spec.tools, this.config);
    checkParams(spec.params);
    checkParamsFitApi(spec.params, provider, providerConfig);
    if (spec.output_schema) checkSchema('output_schema', spec.output_schema);
    if (spec.webhook_url) refuseWebhookUrl(spec.webhook_url, this.config.webhooks);
  }
}

export function refuseUnder(budgets: (Budget | undefined | null)[], { unbounded, unpriced }: Partial<Obstacles>): void {
  const obstacle = (budgets.some(Boolean) && unbounded) || (budgets.some((budget) => budget?.usd) && unpriced);
  if (obstacle) throw invalid(obstacle.param, obstacle.message);
}

function firstLimits(layers: JobFields[]): Limits {
  return givenLimits(layers.find(givenLimits) ?? {}) ?? {};
}
