//! Who issued each call, as its record says.

use serde_json::Value;

use crate::support::{Run, Sandbox};

/// The call that has `word` as its last argument.
fn call_of(calls: &[Value], word: &str) -> Value {
    let is_it = |call: &&Value| call["argv"].as_array().unwrap().last().unwrap() == word;
    calls.iter().find(is_it).unwrap_or_else(|| panic!("no call of {word} in {calls:#?}")).clone()
}

#[test]
fn shell_text_wrappers_and_inline_code_are_the_agents_and_files_of_code_are_programs() {
    let sandbox = Sandbox::new();
    sandbox.program("script", "#!/bin/sh\n/bin/echo of-script; sh -c '/bin/echo of-scripts-shell'\n");
    sandbox.program(".git/hooks/pre-commit", "#!/bin/sh\n/bin/echo of-hook\n");
    sandbox.write("Makefile", "all:\n\t/bin/echo of-make\n");
    sandbox.write("tool.py", "import subprocess\nsubprocess.run(['echo', 'of-python'])\n");
    let command = "(/bin/echo of-subshell); echo of-xargs | xargs /bin/echo; timeout 9 /bin/echo of-wrapper
        python3 -c \"import subprocess; subprocess.run(['echo', 'of-inline'])\"; echo /bin/echo of-input | sh
        ./script; make -s all; python3 tool.py; git commit -q --allow-empty -m x; /bin/echo of-text";
    sandbox.gatectl("run -q --supervise -- sh -c 'bash -c \"$0\"; :'").arg(command).run().ok();
    let calls = sandbox.calls();
    for word in ["of-subshell", "of-xargs", "of-wrapper", "of-inline", "of-input", "of-text"] {
        assert_eq!(call_of(&calls, word)["origin"], "agent", "{word}");
    }
    for word in ["of-script", "of-scripts-shell", "of-make", "of-python", "of-hook"] {
        assert_eq!(call_of(&calls, word)["origin"], "program", "{word}");
    }
    assert_eq!(call_of(&calls, command)["parent"], Value::Null);
    for (child, parent) in [("of-subshell", command), ("of-make", "all"), ("of-python", "tool.py")] {
        assert_eq!(call_of(&calls, child)["parent"], call_of(&calls, parent)["seq"], "{child}");
    }
}

#[test]
fn what_a_known_agent_starts_for_itself_is_housekeeping() {
    let sandbox = Sandbox::new();
    let agent = "import subprocess as s\ns.run(['git', 'status', '-s'])\ns.run(['bash', '-c', 'git status -b; :'])\n";
    sandbox.write("../agent.py", agent);
    sandbox.gatectl("run -q --supervise --agent opencode -- python3 ../agent.py").run().ok();
    let calls = sandbox.calls();
    assert_eq!([&call_of(&calls, "-s")["origin"], &call_of(&calls, "-b")["origin"]], ["housekeeping", "agent"]);
}

#[test]
fn with_no_supervisor_a_call_that_destroys_something_is_placed_by_its_ancestors() {
    let sandbox = Sandbox::new();
    sandbox.program("script", "#!/bin/sh\nrm notes.txt\necho new > scratch\nrm scratch\n");
    sandbox.gatectl("run -q -- sh -c 'rm README.md; ./script; :'").run().ok();
    let calls = sandbox.calls();
    assert_eq!(
        [&call_of(&calls, "README.md")["origin"], &call_of(&calls, "notes.txt")["origin"]],
        ["agent", "program"]
    );
    assert_eq!(sandbox.listed("undo").len(), 2);
}
