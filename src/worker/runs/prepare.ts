import type { Config } from '../../shared/config/config.js';
import { randomToken } from '../../shared/domain/ids.js';
import type { Log } from '../../shared/log.js';
import { describeUnpriced, whyUnbounded } from '../../shared/pricing/boundable.js';
import { envelopeSize, InputMeter } from '../../shared/pricing/input-bound.js';
import { splitModel } from '../../shared/pricing/prices.js';
import { compileSchema } from '../../shared/schema/schema.js';
import type { Backend } from '../../shared/work/backend.js';
import { failure, type Outcome, type Run } from '../agent/run.js';
import type { Histograms } from '../histograms.js';
import type { Models } from '../model/models.js';
import type { Toolbox } from '../tools/toolbox.js';
import type { Claim } from './claim.js';
import { StoredSubAgents } from './sub-agents.js';

export interface Services extends Backend {
  config: Config;
  log: Log;
  models: Models;
  toolbox: Toolbox;
  histograms: Histograms;
}

const MAX_TAKEOVERS = 20;
/** A second apart, for an MCP server that is restarting. Someone is waiting for a single job, but not for a batch. */
const MAX_WAITS_FOR_TOOLS = { single: 5, batch: 60 };

/** Gives the loop its ports, or says why this job cannot run here. */
export async function prepareRun(
  services: Services,
  claim: Claim,
  control: Pick<Run, 'signal' | 'shouldHandOn'>,
): Promise<Run | Outcome> {
  const { config, log, resolver, histograms } = services;
  const { jobId, spec, conversation, journal } = claim;
  const startedAt = performance.now();
  if (claim.takeovers >= MAX_TAKEOVERS) {
    return failure({
      code: 'too_many_takeovers',
      message: `${MAX_TAKEOVERS} workers in a row died or stalled on the same step of this job.`,
    });
  }
  const { provider, name } = splitModel(spec.model, config);
  const providerConfig = config.providers.get(provider);
  const model = services.models.get(spec.model);
  if (!model || !providerConfig) {
    const message = `The provider ${provider} is switched off on the worker. Give workers the same keys and configuration as the API.`;
    return { kind: 'fault', error: { code: 'provider_off', message } };
  }
  const toolset = await services.toolbox.toolsFor(spec.tools);
  if (toolset.kind !== 'tools') {
    if (toolset.kind === 'invalid') return failure({ code: 'invalid_tools', message: toolset.message });
    if (claim.toolTries < MAX_WAITS_FOR_TOOLS[claim.batch ? 'batch' : 'single'])
      return { kind: 'park', awaits: 'tool_retry', detail: toolset.message };
    return { kind: 'fault', error: { code: 'tool_unavailable', message: toolset.message } };
  }

  const modelInfo = resolver.prices.of(spec.model);
  const unbounded = whyUnbounded(spec, config);
  const obstacle = unbounded ?? (modelInfo.price ? undefined : describeUnpriced(spec.model, `${provider}:${name}`));
  const definitions = Array.from(toolset.tools.values(), (tool) => tool.definition);
  return {
    ...control,
    jobId,
    spec,
    conversation,
    journal,
    inBatch: claim.batch !== undefined,
    isSubAgent: claim.depth > 0,
    toolTries: claim.toolTries,
    subAgents: new StoredSubAgents(services, claim),
    tools: histograms.timeTools(toolset.tools),
    model: histograms.timeModel(model, modelInfo.label),
    modelInfo,
    provider: { name: provider, config: providerConfig },
    meter: new InputMeter(envelopeSize(spec, definitions), providerConfig.input_margin_tokens),
    budgetObstacle: obstacle && { unbounded: unbounded !== undefined, message: obstacle.message },
    checkAnswer: spec.output_schema ? compileSchema(spec.output_schema) : undefined,
    secondsRun: () => (claim.ranMs + performance.now() - startedAt) / 1000,
    // Mistral takes only ids of nine letters and digits.
    newCallId: () => randomToken(9),
    onText: spec.stream ? (text) => journal.publishText(text) : undefined,
    onOverrun: (billed, held) =>
      log.warn({ job: jobId, model: spec.model, billed, held }, 'A call was billed above its hold.'),
  };
}
