import type { ProviderConfig } from '../../../shared/config/config.js';
import type { Message } from '../../../shared/domain/messages.js';
import { CHARGES_FOR_WRITES } from '../../../shared/pricing/surcharges.js';
import type { ModelReply, ModelRequest } from '../../agent/model-port.js';
import { promptOf } from '../instructions.js';
import { type Stamp, stampOf } from '../stamp.js';
import { FirstWrites } from './first-writes.js';
import type { CachePlan, Place } from './marks.js';
import { LIFETIME_MS, Recent } from './recent.js';
import { LEAST_LENGTH, type Start, startsOf } from './starts.js';

/** A write costs a quarter more and a read saves nine tenths, so writing pays if a read is likelier than this. */
const BREAK_EVEN = 0.25 / 0.9;
/** The weight of the latest call in the chance that a job goes on. */
const LEARNING_RATE = 0.2;
/** A start is written for the third job that has it. Two may be a pair, which would never read it. */
const LEAST_SHARERS = 3;
/** Above this, OpenAI sends some of a key's calls to another cache. */
const CALLS_PER_KEY_AND_MINUTE = 15;
const OPENAI_HOST = /(^|\.)api\.openai\.com$/;
/** Requests that differ in one of these do not share a cache. */
const SHAPING_PARAMS = ['tool_choice', 'thinking', 'reasoning_effort', 'response_format', 'output_config'];
const OWN_CACHING = ['cache_control', 'prompt_cache_options', 'prompt_cache_breakpoint'];

export interface CachedCall {
  plan: CachePlan;
  stamp: Omit<Stamp, 'author'>;
  /** With the reply, if one came. */
  end(reply: ModelReply | undefined): void;
}

export function cachePlannerFor({ caching, api, base_url }: ProviderConfig): CachePlanner | undefined {
  const isOn = caching ?? (api === 'messages' || OPENAI_HOST.test(new URL(base_url).hostname));
  return isOn ? new CachePlanner(api !== 'messages') : undefined;
}

/** Decides what each call to one provider caches, from what this worker has lately sent it. */
export class CachePlanner {
  private readonly sharers = new Recent(() => ({ count: 0, minute: 0, callsInMinute: 0 }));
  /** By model, tools and turn: the chance that another turn follows. */
  private readonly goingOn = new Recent<{ chance?: number }>(() => ({}));
  private readonly firstWrites = new FirstWrites();

  /** With `isKeyed`, a call finds only what was written under its own key. */
  constructor(private readonly isKeyed: boolean) {}

  /** May wait for another call. Undefined where the job steers the cache itself. */
  async begin(author: string, request: ModelRequest, signal: AbortSignal): Promise<CachedCall | undefined> {
    const prompt = promptOf(request);
    if (steersItself(request, prompt)) return undefined;
    const { tools, toolsOff, params, wasTrimmed } = request;
    const stamps = prompt.flatMap((message) => stampOf(message) ?? []).filter((stamp) => stamp.author === author);
    const last = stamps.at(-1);
    // After a long wait for a tool or a person, the next wait is taken to be as long.
    const isSlow = last?.at !== undefined && Date.now() - last.at > LIFETIME_MS;
    // Turning the tools off loses what was cached of the messages, and so does a trim.
    const cached = isSlow || toolsOff || wasTrimmed ? undefined : last?.cached;
    // Such a model caches every request for nothing, so all that matters is to send a job's calls to one cache.
    const writesFree = this.isKeyed && !CHARGES_FOR_WRITES.test(author);
    if (writesFree && last) return keepingKey(last.key);

    const names = tools.map((tool) => tool.function.name);
    const goingOn = this.goingOn.use(`${author} ${names} ${stamps.length}`);
    // Many jobs look one thing up and answer. With nothing to go by, only one that has done more is expected to go on.
    const chance = goingOn.chance ?? Number(stamps.length >= 2);
    const mayGoOn = tools.length > 0 && !toolsOff;
    // After two turns in a row that were trimmed, the next is taken to be trimmed too.
    const willBeRead = mayGoOn && chance > BREAK_EVEN && !isSlow && !(wasTrimmed && last?.trimmed);

    const settings = [author, tools, SHAPING_PARAMS.map((name) => params[name])];
    const opening = last ? prompt.slice(0, prompt.findIndex(stampOf)) : prompt;
    // Over Messages, only a job without tools has its text cut: thinking can be bound to the parts as first sent.
    const { starts, digest } = startsOf(settings, opening, this.isKeyed || tools.length === 0);
    const counted = last ? [] : starts.map((start) => this.sharers.use(start.digest));
    for (const sharers of counted) sharers.count++;
    const usable = toolsOff ? starts.filter(({ index }) => index < 0 || prompt[index]?.role === 'system') : starts;
    const needsOwnKey = this.isKeyed && last && willBeRead;
    let shared = cached === undefined && !needsOwnKey ? this.sharedAmong(usable) : [];

    const longest = shared.at(-1);
    const sharedKey = longest && this.keyOf(longest);
    const turn = sharedKey ? await this.firstWrites.turnAt(sharedKey, signal) : undefined;
    if (turn && !turn.isWriter && !turn.isWritten) shared = [];

    const writes = willBeRead && !(longest && this.isKeyed);
    const own: Place[] = [cached ?? [], writes ? prompt.length - 1 : []].flat().map((index) => ({ index }));
    return {
      // Where writes are free, a key of its own would steer a job away from what others have cached.
      plan: { shared, own, key: writesFree ? sharedKey : (sharedKey ?? digest) },
      stamp: {
        at: Date.now(),
        cached: own.at(-1)?.index,
        trimmed: wasTrimmed || undefined,
        key: writesFree ? sharedKey : undefined,
      },
      end(reply): void {
        if (turn?.isWriter) turn.end(reply !== undefined);
        // The call will be made again, and must not seem to share its start with itself.
        if (!reply) for (const sharers of counted) sharers.count--;
        if (!reply || !mayGoOn) return;
        const wentOn = Number(reply.finish === 'tool_calls');
        goingOn.chance = (goingOn.chance ?? wentOn) * (1 - LEARNING_RATE) + wentOn * LEARNING_RATE;
      },
    };
  }

  /** The start that saves the most, such as the instructions, and a longer one that fewer share, such as a document. */
  private sharedAmong(starts: Start[]): Start[] {
    const common = starts
      .map((start) => ({ start, count: this.sharers.use(start.digest).count }))
      .filter(({ count }) => count >= LEAST_SHARERS);
    const best = common.toSorted((a, b) => b.count * b.start.length - a.count * a.start.length)[0]?.start;
    const longest = common.at(-1)?.start;
    if (!best || !longest) return [];
    return longest.length - best.length < LEAST_LENGTH ? [best] : [best, longest];
  }

  /** As few keys as the rate allows, and the same ones each minute. */
  private keyOf({ digest }: Start): string {
    if (!this.isKeyed) return digest;
    const sharers = this.sharers.use(digest);
    const minute = Math.floor(Date.now() / 60_000);
    if (sharers.minute !== minute) Object.assign(sharers, { minute, callsInMinute: 0 });
    return `${digest}-${Math.floor(sharers.callsInMinute++ / CALLS_PER_KEY_AND_MINUTE)}`;
  }
}

function keepingKey(key: string | undefined): CachedCall {
  return { plan: { shared: [], own: [], key }, stamp: { at: Date.now(), key }, end(): void {} };
}

function steersItself({ params, tools }: ModelRequest, prompt: Message[]): boolean {
  const parts = prompt.flatMap(({ content }) => (Array.isArray(content) ? content : []));
  return [params, ...tools, ...prompt, ...parts].some((place) => OWN_CACHING.some((field) => field in place));
}
