// A repair may give every event a new seq. Times stay, so a page finds its place again by those.
import { filters, keepFilters } from '../address.js'
import { api, sessionPath } from '../api.js'
import { sessionLink } from './sessions.js'

/** @typedef {{ seq: number, time: number }} Request */

/**
 * @param {Request} last The latest that was known before.
 * @param {Request[]} requests
 */
export const wasRenumbered = (last, requests) =>
  !(requests[0]?.time > last.time) &&
  !requests.some(({ seq, time }) => seq === last.seq && time === last.time)

/**
 * The new seq of what happened at that time, which the address then names.
 * @param {string} id
 * @param {string} tab
 * @param {number} [time]
 */
export async function movedPlace(id, tab, time) {
  const { seq = null } = time ? await api(`${sessionPath(id)}/place?tab=${tab}&time=${time}`) : {}
  if (location.hash.startsWith(sessionLink(id, tab)))
    keepFilters(Object.fromEntries(filters()), sessionLink(id, tab, ...(seq === null ? [] : [seq])))
  return seq
}
