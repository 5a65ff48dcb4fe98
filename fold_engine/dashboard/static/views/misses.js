// Cache misses: requests that paid in full for what had been sent before.
import { h } from '../dom.js'
import { assumed, count, t } from '../language.js'

/** @typedef {{ seq: number, cause: string, tokens: number, usd: ?number, assumed_for: ?string, pause_ms: number }} Miss */

const CUT = t('That changed earlier messages, so all after them was read again.')

/** @type {Record<string, [string, string]>} */
const CAUSES = {
  compaction: [t('Compaction'), CUT],
  truncation: [t('Truncate'), CUT],
  prune: [t('Prune'), CUT],
  fold: [t('Fold'), CUT],
  unfold: [t('Restore'), CUT],
  rewind: [t('Rewind'), CUT],
  'system-prompt': [t('System prompt'), CUT],
  'changed prompt or tools': [
    t('Changed prompt or tools'),
    t('The start of the prompt changed. Change tools and instructions between sessions.'),
  ],
  'model switch': [t('Model switch'), t('Each model has a cache of its own.')],
  'long pause': [
    t('Long pause'),
    t('The cache had lapsed. After a break, fold or hand off before you go on.'),
  ],
  'unlogged change': [
    t('A change that is not in the log'),
    t('The provider’s counts show an edit of the prompt that the log does not record.'),
  ],
  'cache dropped': [
    t('The provider dropped its cache'),
    t('The prompt had only grown and the pause was short, so the provider should have had it.'),
  ],
}

/** @param {{ cause: string }} miss */
export const causeOf = ({ cause }) => CAUSES[cause]?.[0] ?? cause

/** @param {{ usd: ?number, assumed_for: ?string }} miss */
export const extraCost = miss => assumed(miss.usd, miss.assumed_for)

/** @param {Miss} miss */
export const missLine = miss =>
  h(
    'p.miss',
    h('strong', t('Cache miss: {0}.', causeOf(miss))),
    ' ',
    t('{0} tokens were paid for again, at {1} extra.', count(miss.tokens), extraCost(miss)),
    ' ',
    miss.cause === 'long pause' &&
      `${t('The pause was {0} minutes.', count(Math.round(miss.pause_ms / 60_000)))} `,
    CAUSES[miss.cause]?.[1],
  )
