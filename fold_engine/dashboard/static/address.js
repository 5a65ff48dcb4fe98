// The address: #/PAGE/SUBJECT/TAB/SEQ?FILTERS.

/** @param {string} part */
export function decoded(part) {
  try {
    return decodeURIComponent(part)
  } catch {
    return part // A stray percent sign.
  }
}

export function address() {
  const [name = '', subject, tab = 'context', seq] = path().slice(2).split('/').map(decoded)
  return { name, subject, tab, seq: /^\d{1,15}$/.test(seq) ? Number(seq) : null }
}

export const filters = () => new URLSearchParams(location.hash.slice(path().length))

/**
 * Leaves out what is empty.
 * @param {Record<string, unknown>} values
 */
export const queryOf = values =>
  String(new URLSearchParams(Object.entries(values).flatMap(([k, v]) => (v ? [[k, `${v}`]] : []))))

/**
 * So that Back and a reload find the page as it was left.
 * @param {Record<string, unknown>} values
 */
export function keepFilters(values, base = path()) {
  const query = queryOf(values)
  history.replaceState(history.state, '', query ? `${base}?${query}` : base)
  sessionStorage.place = location.hash
}

/**
 * What tells one page from another. The Context tab stays as it moves from request to request.
 * @param {string} url
 */
export function placeOf(url) {
  const [start, query = ''] = new URL(url).hash.split('?')
  const [name = '', subject, tab = 'context', seq] = start.slice(2).split('/')
  return JSON.stringify([name, subject, tab, query, tab === 'context' || seq])
}

export const { timeZone: zone } = Intl.DateTimeFormat().resolvedOptions()

const path = () => location.hash.split('?')[0] || '#/'
