
export const Shimgate = async ({ directory }) => {
  const use = (call) => ({ session_id: call.sessionID, tool_use_id: call.callID, cwd: directory, tool_name: call.tool });
  // A plugin is not told of an interruption, but the session then goes idle.
  const turns = new Map();
  return {
    event: async ({ event }) => {
      if (event.type !== "session.idle") return;
      turns.get(event.properties.sessionID)?.abort();
      turns.delete(event.properties.sessionID);
    },
    "tool.execute.before": async (call, { args }) => {
      if (!turns.has(call.sessionID)) turns.set(call.sessionID, new AbortController());
      const reason = await before({ ...use(call), tool_input: args }, turns.get(call.sessionID).signal);
      if (reason) throw new Error(reason);
    },
    "tool.execute.after": async (call) => {
      await after(use(call));
    },
  };
};
