// Inside DSH the page is a frame, whose address says what the host wants of it.
const wanted = new URLSearchParams(location.search)

export const isFramed = location.pathname.endsWith('/fold-engine/page')
export const hostLanguage = isFramed ? wanted.get('language') : null
export const hostSession = isFramed ? wanted.get('session') : null

/**
 * The host matches whole paths and few methods, so there one route carries every call.
 * @param {string} path
 * @param {RequestInit} options
 * @returns {[string, RequestInit]}
 */
export function routed(path, options) {
  if (!isFramed) return [`api/${path}`, options]
  const call = new URLSearchParams({ path, method: options.method ?? 'GET' })
  return [`call?${call}`, { ...options, method: 'POST' }]
}
