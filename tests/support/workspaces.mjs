// The runtime's wheel cannot find one of its own packages, and without it no workspace can be made.
import { registerHooks } from 'node:module'

const PICKER = '@deepseek-ai/dsh-host-directory-picker'
const SIBLING = `/snapshot/node/node_modules/@deepseek-ai/dsh/node_modules/${PICKER}-browse/lib/index.js`

export const inject = ['loader']

export async function apply({ loader }) {
  registerHooks({
    resolve(specifier, context, resolve) {
      const seenFrom = specifier === PICKER ? { parentURL: `file://${SIBLING}` } : {}
      return resolve(specifier, { ...context, ...seenFrom })
    },
  })
  await loader.create({ name: '@deepseek-ai/dsh-api-workspace-controller' })
}
