// The token arrives in the link's fragment, which a browser never sends, and is then kept here.
import { t } from './language.js'

const RECONNECT_MS = 1000

export function takeToken() {
  const token = location.hash.match(/^#token=(.+)/)?.[1]
  if (!token) return
  localStorage.token = decodeURIComponent(token)
  history.replaceState(null, '', '#/')
}

export const sessionPath = id => `sessions/${encodeURIComponent(id)}`

export async function api(path, body, method = body ? 'POST' : 'GET') {
  return (await send(path, { method, body: body && JSON.stringify(body) })).json()
}

/** Calls `onData` with each event until `signal` aborts. EventSource cannot send a header. */
export async function stream(path, signal, onData, onRefusal) {
  const banner = document.getElementById('connection')
  while (!signal.aborted) {
    try {
      const reader = (await send(path, { signal })).body.pipeThrough(new TextDecoderStream()).getReader()
      banner.textContent = ''
      for (let rest = '', part; !(part = await reader.read()).done;) {
        const lines = (rest + part.value).split('\n')
        rest = lines.pop()
        const data = lines.findLast(line => line.startsWith('data:'))
        if (data) onData(JSON.parse(data.slice(5)))
      }
    } catch (error) {
      if (error.status) return onRefusal(error)
    }
    if (!signal.aborted) banner.textContent = t('Disconnected. Trying again…')
    await new Promise(resolve => setTimeout(resolve, RECONNECT_MS))
  }
}

async function send(path, options) {
  const response = await fetch(`api/${path}`, { ...options, headers: { authorization: `Bearer ${localStorage.token}` } })
  if (response.ok) return response
  const { error, key } = await response.json().catch(() => ({ error: response.statusText }))
  const message = response.status === 401 ? t('Open the link that fold-engine serve printed.') : error
  throw Object.assign(new Error(message), { status: response.status, key })
}
