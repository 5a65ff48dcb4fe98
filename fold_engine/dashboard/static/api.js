// The token arrives in the link's fragment, which a browser never sends, and is then kept here.
import { decoded } from './address.js'
import { isFramed, routed } from './frame.js'
import { language, t, useCurrency } from './language.js'

const RECONNECT_MS = 1000
let signingIn

export function takeToken() {
  const token = location.hash.match(/^#token=(.+)/)?.[1]
  if (!token || isFramed) return
  history.replaceState(null, '', sessionStorage.place ?? '#/')
  signingIn = signIn(token)
}

/** A token that the server refuses, as from an old link, never takes the place of ours. */
export async function signIn(spelled) {
  const token = decoded(spelled)
  const isAccepted = await fetch('api/settings', { headers: { authorization: `Bearer ${token}` } }).then(response => response.status !== 401, () => false)
  if (isAccepted || !localStorage.token) localStorage.token = token
  if (isAccepted) dispatchEvent(new Event('signed-in'))
  return isAccepted
}

export const sessionPath = id => `sessions/${encodeURIComponent(id)}`

export async function api(path, body, method = body ? 'POST' : 'GET') {
  const answer = await (await send(path, { method, body: body && JSON.stringify(body) })).json()
  if (answer.currency) useCurrency(answer.currency)
  return answer
}

/** Calls `onData` with each event, for ever. EventSource cannot send a header. */
export async function stream(path, onData, onLost) {
  while (true) {
    try {
      const reader = (await send(path, {})).body.pipeThrough(new TextDecoderStream()).getReader()
      for (let rest = '', part; !(part = await reader.read()).done;) {
        const lines = (rest + part.value).split('\n')
        rest = lines.pop()
        for (const line of lines) if (line.startsWith('data:')) onData(JSON.parse(line.slice(5)))
      }
    } catch {}
    onLost()
    await new Promise(resolve => setTimeout(resolve, RECONNECT_MS))
  }
}

async function send(path, options) {
  await signingIn
  const headers = { 'x-page-language': language, ...!isFramed && localStorage.token && { authorization: `Bearer ${localStorage.token}` } }
  const response = await fetch(...routed(path, { ...options, headers })).catch(() => {
    throw new Error(t('The server cannot be reached.'))
  })
  if (response.ok) return response
  if (response.status === 401) dispatchEvent(new Event('signed-out'))
  const { error, key } = await response.json().catch(() => ({ error: response.statusText }))
  throw Object.assign(new Error(response.status === 401 ? t('You are not signed in.') : error), { status: response.status, key })
}
