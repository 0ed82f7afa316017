
export default function (pi) {
  const use = (event, context) => ({
    session_id: context.sessionManager.getSessionId(),
    tool_use_id: event.toolCallId,
    cwd: context.cwd,
    tool_name: event.toolName,
  });
  pi.on("tool_call", async (event, context) => {
    const reason = await before({ ...use(event, context), tool_input: event.input }, context.signal);
    return reason ? { block: true, reason } : undefined;
  });
  pi.on("tool_result", async (event, context) => {
    await after(use(event, context));
  });
}
