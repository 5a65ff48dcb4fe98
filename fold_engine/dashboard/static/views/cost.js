import { api, sessionPath } from '../api.js'
import { card, fillLater, h, note, table } from '../dom.js'
import { count, dollars, percent, price, t, when } from '../language.js'
import { sessionLink } from './sessions.js'

const CAUSES = {
  compaction: t('Compaction'),
  fold: t('Prune or fold'),
  'changed prompt or tools': t('Changed prompt or tools'),
  'model switch': t('Model switch'),
  'long pause': t('Long pause'),
  unknown: t('Unknown'),
}

export function costTab(id) {
  const element = h('')
  const bill = (heading, rows) => table(
    [heading, t('Cost'), t('Calls'), t('Cache hits'), t('Uncached'), t('Cached'), t('Output')],
    rows.map(r => [r.key, price(r), count(r.calls), percent(r.cache_hit_rate), count(r.input + r.cache_write), count(r.cache_read), count(r.output)]))
  const miss = m => [h('a', { href: sessionLink(id, 'context', m.seq) }, `#${m.seq} ${CAUSES[m.cause]}`), when(m.time), count(m.tokens), dollars(m.usd)]

  async function load() {
    const { total, rows, models, misses } = await api(`${sessionPath(id)}/cost`)
    return [
      card(t('At least {0}', dollars(total.usd)),
        bill(t('Model'), models),
        note(t('Titles and searches leave no usage in a log. A + marks calls with no usage or price.'))),
      card(t('By day'), bill(t('Day'), rows)),
      card(t('Dearest cache misses'), misses.length ? table([t('Cause'), t('Time'), t('Tokens'), t('Extra cost')], misses.map(miss)) : note(t('None.'))),
    ]
  }
  return { element, update: () => fillLater(element, load) }
}
