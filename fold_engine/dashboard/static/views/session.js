// One session: its heading and tabs. A tab's `update` gets each new state.
import { failure, fill, h, note } from '../dom.js'
import { t } from '../language.js'
import { paced, stateOf, whenChanged } from '../live.js'
import { patch } from '../patch.js'
import { costTab } from './bill.js'
import { controlsTab } from './controls.js'
import { conversationTab } from './conversation.js'
import { damageCard } from './damage.js'
import { eventsTab } from './events.js'
import { contextTab } from './now.js'
import { hasOthers, othersTab } from './others.js'
import { pendingStrip } from './pending.js'
import { movedPlace, wasRenumbered } from './renumbered.js'
import { AGENTS, sessionLink, stateBadge } from './sessions.js'
import { simulationTab } from './simulation.js'

const TABS = {
  context: [t('Context'), contextTab],
  conversation: [t('Conversation'), conversationTab],
  events: [t('Events'), eventsTab],
  cost: [t('Cost'), costTab],
  simulate: [t('Simulate'), simulationTab],
  controls: [t('Controls'), controlsTab],
  projections: [t('Projections'), othersTab],
}

export function sessionPage({ subject: id = '', tab: wanted, signal }) {
  const name = Object.hasOwn(TABS, wanted) ? wanted : 'context'
  let tab = TABS[name][1](id, signal)
  const [damage, pending] = [damageCard(id, name === 'events'), pendingStrip(id, signal, tab.status)]
  const heading = h('.heading', h('h1', id))
  const body = h('', note(t('Loading…')))
  const links = Object.fromEntries(Object.entries(TABS).map(([key, [label]]) =>
    [key, h('a', { href: sessionLink(id, key), ariaCurrent: key === name ? 'page' : null, hidden: key === 'projections' }, label)]))
  let wasSeen = false, last

  async function follow(state) {
    const timeline = state.views.timeline
    if (timeline && state.summary.agent === 'dsh' && last && wasRenumbered(last, timeline.requests)) {
      const seq = await movedPlace(id, name, tab.time?.())
      tab = TABS[name][1](id, signal)
      tab.choose?.(seq)
    }
    last = timeline?.requests.at(-1) ?? last
    if (!signal.aborted) update(state)
  }

  function update(state) {
    const { title, cwd, format, agent, error, parent, subagent } = state.summary
    wasSeen = true
    if (element.isConnected) document.title = `${title ?? id} · fold-engine`
    patch(heading, h('h1', title ?? id), h('.faint', [cwd, id, agent === 'dsh' ? `DSH v${format}` : AGENTS.get(agent)].filter(Boolean).join(' · '), ' ', stateBadge(state.summary), ' ', parent && h('a', { href: sessionLink(parent) }, subagent ? t('Its parent') : t('Its original'))))
    damage.update(state)
    pending.update(agent === 'dsh' && !error)
    links.controls.hidden = agent !== 'dsh'
    links.projections.hidden = Boolean(error) || !hasOthers(state)
    if (error && !tab.readsPastDamage) {
      return fill(body, note([t('This needs a log that can be read whole.'), ' ', h('a', { href: sessionLink(id, 'conversation') }, t('Read what is left of the conversation'))]))
    }
    if (tab.element.parentNode !== body) fill(body, tab.element)
    tab.update?.(state)
  }

  function fail(error) {
    if (error.status === 404) {
      damage.gone()
      fill(body, note([wasSeen ? t('This session has been deleted.') : t('There is no log of this session yet.'), ' ', h('a', { href: '#/sessions' }, t('All sessions'))]))
    } else if (error.status || !wasSeen) {
      fill(body, failure(error))
    }
  }

  const element = h('', heading, h('nav', Object.values(links), h('a.onward', { href: '#/search' }, t('Search')), h('a.onward', { href: '#/sessions' }, t('All sessions'))), damage.element, pending.element, body)
  whenChanged(signal, paced(() => stateOf(id).then(follow).catch(fail)), changed => id.startsWith(changed))
  return { element, choose: seq => tab.choose?.(seq) }
}
