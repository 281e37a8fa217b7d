import type { Config } from '../../shared/config/config.js';
import { randomToken } from '../../shared/domain/ids.js';
import type { Log } from '../../shared/log.js';
import { describeUnpriced, whyUnbounded } from '../../shared/pricing/boundable.js';
import { envelopeSize, InputMeter } from '../../shared/pricing/input-bound.js';
import { splitModel } from '../../shared/pricing/prices.js';
import { compileSchema, turnToUse } from '../../shared/schema/schema.js';
import type { Backend } from '../../shared/work/backend.js';
import { failure, type Outcome, type Run } from '../agent/run.js';
import { breakerOf } from '../agent/tool-failures.js';
import type { Models } from '../model/models.js';
import { deferralOf } from '../rounds/deferral.js';
import type { Telemetry } from '../telemetry.js';
import type { Toolbox } from '../tools/toolbox.js';
import { type Claim, specAtWork } from './claim.js';
import { toolsOfJob } from './job-tools.js';
import type { Margins } from './margins.js';
import { StoredSubAgents } from './sub-agents.js';

export interface RunServices extends Backend {
  config: Config;
  log: Log;
  models: Models;
  toolbox: Toolbox;
  telemetry: Telemetry;
  margins: Margins;
}

/** A second apart, for an MCP server that is restarting. Someone is waiting for a single job, but not for a batch. */
const MAX_WAITS_OF_A_SINGLE_JOB = 5;

/** Gives the loop its ports, or says why this job cannot run here. */
export async function prepareRun(
  services: RunServices,
  claim: Claim,
  control: Pick<Run, 'signal' | 'cutOff' | 'handOn'>,
): Promise<Run | Outcome> {
  const { config, log, resolver, telemetry } = services;
  const { jobId, conversation, journal } = claim;
  const spec = specAtWork(claim);
  if (claim.killsWorkers) {
    return failure({
      code: 'too_many_takeovers',
      message: 'Workers kept dying or stalling on the same step of this job, also when it ran alone.',
    });
  }
  if (!claim.isLogWhole) {
    return failure({
      code: 'progress_lost',
      message: "Part of this job's transcript is missing from the database, so it cannot go on. Run it afresh.",
    });
  }
  const split = splitModel(spec.model, config);
  const [provider, name] = [spec.provider ?? split.provider, split.name];
  const providerConfig = config.providers.get(provider);
  const model = services.models.get(spec.model);
  if (!model || !providerConfig) {
    const message = `The provider ${provider} is switched off on the worker. Give workers the same keys and configuration as the API.`;
    return { kind: 'fault', error: { code: 'provider_off', message }, blamesModel: true };
  }
  const toolset = await services.toolbox.toolsFor(spec.tools);
  if (toolset.kind === 'invalid') return failure({ code: 'invalid_tools', message: toolset.message });
  if (toolset.kind !== 'tools') return awaitToolServer(config, claim, toolset);
  if (claim.toolTries > 0 && conversation.unanswered().length === 0) {
    // It has waited for a server, which has now listed its tools.
    for (const source of spec.tools)
      if (typeof source === 'string' && 'mcp' in (config.tools.get(source) ?? {}))
        journal.report({ breaker: breakerOf({ source }), is_probe: true });
  }

  const modelName = `${provider}:${name}`;
  const modelInfo = resolver.prices.of(spec.model, spec.service_tier);
  const unbounded = whyUnbounded(spec, config);
  const obstacle = unbounded ?? (modelInfo.price ? undefined : describeUnpriced(spec.model, modelName));
  const definitions = Array.from(toolset.tools.values(), (tool) => tool.definition);
  const checkAnswer = spec.output_schema ? compileSchema(spec.output_schema) : undefined;
  const checks = [checkAnswer, ...Array.from(toolset.tools.values(), (tool) => tool.checkArguments)];
  const envelope = envelopeSize(spec, definitions);
  const margin = services.margins.of(spec, envelope, providerConfig.input_margin_tokens);
  const newMeter = (): InputMeter => new InputMeter(envelope, margin.tokens);
  const atWork = { claim, provider: { name: provider, config: providerConfig }, name, label: modelInfo.label };
  const deferral = spec.service_tier === 'batch' ? deferralOf(services, claim, spec, modelName) : undefined;
  return {
    jobId,
    spec,
    modelName,
    hasFallback: conversation.invocation.choice + 1 < claim.specs.length,
    conversation,
    journal,
    inBatch: claim.batch !== undefined,
    isSubAgent: claim.depth > 0,
    toolTries: claim.toolTries,
    subAgents: new StoredSubAgents(services, claim),
    tools: await toolsOfJob(services, claim, toolset.tools),
    toolDefinitions: definitions,
    model: telemetry.watchModel(model, atWork),
    deferral: deferral && telemetry.watchDeferral(deferral, atWork),
    modelInfo,
    provider: atWork.provider,
    meter: newMeter(),
    newMeter,
    budgetObstacle: obstacle && { unbounded: unbounded !== undefined, message: obstacle.message },
    checkAnswer,
    turnToCheck: () => turnToUse(checks),
    now: () => Date.now(),
    secondsRun: () => (claim.ranMs + performance.now() - claim.claimedAt) / 1000,
    // Mistral takes only ids of nine letters and digits.
    newCallId: () => randomToken(9),
    onText: spec.stream ? (text) => journal.publishText(text) : undefined,
    onFirstInput: margin.observe,
    onOverrun: (billed, held) =>
      log.warn({ job: jobId, model: spec.model, billed, held }, 'A call was billed above its hold.'),
    // Last, since V8 makes new hidden classes for each object that starts with a spread and then grows.
    ...control,
  };
}

function awaitToolServer(config: Config, claim: Claim, server: { source: string; message: string }): Outcome {
  const { message } = server;
  const outage_ms = (config.tools.get(server.source)?.timeout_seconds ?? 0) * 1000;
  const failure = { detail: message, threshold: 1, jitter: Math.random(), outage_ms };
  claim.journal.report({ breaker: breakerOf(server), failure });
  return claim.batch || claim.toolTries < MAX_WAITS_OF_A_SINGLE_JOB
    ? { kind: 'park', awaits: 'tool_retry', detail: message }
    : { kind: 'fault', error: { code: 'tool_unavailable', message } };
}
