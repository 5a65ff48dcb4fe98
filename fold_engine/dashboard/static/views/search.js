import { api } from '../api.js'
import { card, expandable, fillLater, form, h, note } from '../dom.js'
import { t, when } from '../language.js'
import { PARTS, line, messageText } from '../messages.js'
import { sessionLink } from './sessions.js'

export function searchPage({ subject = '' }) {
  const label = t('Words, an identifier, a path or a #seq')
  const query = h('input.grow', { type: 'search', value: subject, placeholder: label, ariaLabel: label, required: true })
  const everything = h('input', { type: 'checkbox' })
  const results = h('', note(t('Searches all that was folded, pruned or compacted away, and the memories.')))

  function search() {
    history.replaceState(null, '', `#/search/${encodeURIComponent(query.value)}`)
    results.replaceChildren()
    fillLater(results, async () => {
      const { hits } = await api(`recall?q=${encodeURIComponent(query.value)}${everything.checked ? '&all' : ''}`)
      return hits.length ? card(null, hits.map(hitItem)) : note(t('Nothing matches.'))
    })
  }

  if (subject) search()
  const controls = form(search, query, h('label', everything, ' ', t('Also what is still in the context')), h('button.primary', t('Search')))
  return { element: h('', h('h1', t('Search')), controls, results) }
}

function hitItem(hit) {
  const isMemory = hit.kind === 'memory'
  const summary = [line(hit.seq, isMemory ? t('Memory') : hit.tool ?? PARTS[hit.kind], '', when(hit.time)), h('span.snippet.faint', hit.snippet)]
  return expandable(null, summary, async () => [
    hit.session && h('a', { href: sessionLink(hit.session) }, hit.session),
    isMemory ? h('pre', hit.snippet) : await messageText(hit.session, hit.seq),
  ])
}
