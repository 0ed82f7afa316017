
let session = { cwd: process.cwd() };
const use = ({ toolCall }) => ({ ...session, tool_use_id: toolCall.toolCallId, tool_name: toolCall.toolName });

const hooks = {
  async beforeTool(context) {
    const reason = await before({ ...use(context), tool_input: context.input });
    return reason ? { skip: true, reason } : undefined;
  },
  async afterTool(context) {
    await after(use(context));
  },
};

export default {
  name: NAME,
  manifest: { capabilities: ["hooks"] },
  setup(_, context) {
    session = { session_id: context.session?.sessionId, cwd: context.workspaceInfo?.rootPath ?? session.cwd };
  },
  hooks: HOOK[0] ? hooks : {},
};
