// One session: its heading and tabs. A tab's `update` gets each new state.
import { sessionPath, stream } from '../api.js'
import { card, failure, fill, h, note } from '../dom.js'
import { t } from '../language.js'
import { controlsTab } from './controls.js'
import { costTab } from './cost.js'
import { auditCard, eventsTab } from './events.js'
import { contextTab } from './now.js'
import { hasOthers, othersTab } from './others.js'
import { sessionLink, stateBadge } from './sessions.js'
import { simulationTab } from './simulation.js'

const TABS = {
  context: [t('Context'), contextTab],
  events: [t('Events'), eventsTab],
  cost: [t('Cost'), costTab],
  simulate: [t('Simulate'), simulationTab],
  controls: [t('Controls'), controlsTab],
  projections: [t('Projections'), othersTab],
}

export function sessionPage({ subject: id, tab: wanted, signal }) {
  const name = Object.hasOwn(TABS, wanted) ? wanted : 'context'
  const tab = TABS[name][1](id, signal)
  const heading = h('', h('h1', id))
  const body = h('', note(t('Loading…')))
  const links = Object.entries(TABS).map(([key, [label]]) =>
    h('a', { href: sessionLink(id, key), ariaCurrent: key === name ? 'page' : null, hidden: key === 'projections' }, label))

  function update(state) {
    if (state.deleted) return fill(body, note(t('This session has been deleted.')))
    const { title, cwd, format } = state.summary
    document.title = `${title ?? id} · fold-engine`
    fill(heading, h('h1', title ?? id), h('.faint', [cwd, id, `v${format}`].filter(Boolean).join(' · '), ' ', stateBadge(state.summary)))
    if (state.error) return fill(body, card(t('This log cannot be read'), failure(new Error(state.error))), auditCard(id))
    links.at(-1).hidden = !hasOthers(state)
    if (!tab.element.isConnected) fill(body, tab.element)
    tab.update?.(state)
  }

  stream(`${sessionPath(id)}/stream`, signal, update, error => fill(body, failure(error)))
  return { element: h('', heading, h('nav', links), body), choose: tab.choose }
}
