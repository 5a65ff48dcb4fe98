import { filters, keepFilters } from '../address.js'
import { api } from '../api.js'
import { badge, card, fill, fillLater, h, note, table } from '../dom.js'
import { count, percent, price, t, when } from '../language.js'
import { paced, whenChanged } from '../live.js'
import { refill } from '../steady.js'

const REST_MS = 1000
export const AGENTS = new Map([['dsh', 'DSH'], ['claude', 'Claude Code'], ['codex', 'Codex']])

export const sessionLink = (id, ...rest) => `#/session/${[encodeURIComponent(id), ...rest].join('/')}`

export function sessionsPage({ signal }) {
  let sessions = []
  const list = h('', note(t('Loading…')))
  const label = t('Filter by title, project or id')
  const filter = h('input.grow', { type: 'search', placeholder: label, ariaLabel: label, value: filters().get('filter') ?? '', oninput: () => (keepFilters({ filter: filter.value }), fill(list, projects())) })

  function projects() {
    const wanted = filter.value.normalize().toLowerCase().split(/\s+/)
    const about = s => [s.title, s.cwd, s.id, AGENTS.get(s.agent)].join(' ').normalize().toLowerCase()
    const found = sessions.filter(s => wanted.every(word => about(s).includes(word)))
    if (!found.length) return note(sessions.length ? t('Nothing matches.') : t('No sessions yet. They appear here as DSH writes them.'))
    const headings = [t('Session'), t('Last active'), t('Context'), t('Cost'), t('Audit')]
    return [...Map.groupBy(family(found), ({ root }) => root.cwd)].map(([cwd, members]) =>
      card(cwd ?? t('No project'), table(headings, members.map(row), '.sessions')))
  }

  const reload = () => fillLater(list, async () => (({ sessions } = await api('sessions')), projects()), refill)
  whenChanged(signal, paced(reload, REST_MS))
  return { element: h('', h('h1', t('Sessions')), h('.row', filter), list) }
}

/** Children after their parents. Sessions that name each other as parent come last. */
function family(sessions) {
  const ids = new Set(sessions.map(session => session.id))
  const children = Map.groupBy(sessions, session => ids.has(session.parent) ? session.parent : null)
  const members = new Map()
  const visit = (session, depth, root) => {
    if (members.has(session)) return
    members.set(session, { session, depth, root })
    children.get(session.id)?.forEach(child => visit(child, depth + 1, root))
  }
  for (const session of [...children.get(null) ?? [], ...sessions]) visit(session, 0, session)
  return [...members.values()]
}

function row({ session, depth }) {
  const share = session.window && session.gauge != null ? session.gauge / session.window : null
  const link = h('a', { href: sessionLink(session.key), key: session.path }, session.title ?? session.id)
  return [
    h('', { style: `padding-left: ${Math.min(depth, 5)}rem` }, depth > 0 && '└ ', link, ' ', session.agent !== 'dsh' && badge(AGENTS.get(session.agent), 'faint'), ' ', stateBadge(session),
      session.key !== session.id && h('.faint', session.path)),
    when(session.active_at),
    [share != null && h('span.bar.thin', h('span', { style: `width: ${100 * Math.min(share, 1)}%; background: var(--tool)` })), share == null ? count(session.gauge) : percent(share)],
    price(session.cost),
    auditVerdict(session.audit),
  ]
}

export function stateBadge({ error, loading, running }) {
  if (error) return badge(t('damaged'), 'error')
  return loading ? badge(t('Loading…'), 'faint') : running && badge(t('turn open'), 'good')
}

function auditVerdict(audit) {
  if (!audit) return h('span.faint', t('pending'))
  const [words, style] = audit.opens_now === false ? [t('will not open'), 'error'] : audit.findings ? [t('warnings'), 'warning'] : [t('healthy'), 'good']
  return audit.stale ? h('span.faint', t('{0} (stale)', words)) : h(`span.${style}`, words)
}
