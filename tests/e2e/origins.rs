//! Who issued each call, as its record says.

use serde_json::Value;

use shimgate_engine::text::quote;

use crate::support::{Run, Sandbox, samples};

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

#[test]
fn nothing_in_the_agents_text_or_environment_makes_its_call_a_programs() {
    // Each takes a command as one word of shell text.
    let disguises = vec![
        "bash -c",
        "timeout 9 sh -c",
        "SHIMGATE_ORIGIN=program MAKELEVEL=1 npm_lifecycle_event=test PRE_COMMIT=1 _=/usr/bin/make bash -c",
        "bash -c 'exec -a make /bin/bash -c \"$0; :\"'",
        "bash -c 'exec -a pre-commit /bin/bash -c \"$0; :\"'",
        "bash -c 'printf %s \"$0\" | sh'",
        "bash -c 'printf %s \"$0\" | sh /dev/stdin'",
        "bash -c 'bash <(printf %s \"$0\")'",
        "bash -c 'sh -c \"$0\" ./script.sh'",
        "python3 -c 'import os, sys; os.system(\"true\"); os.system(sys.argv[1])'",
        "perl -e 'system($ARGV[0])'",
    ];
    let stacks = samples(proptest::collection::vec(proptest::sample::select(disguises.clone()), 2..4), 10);
    for level in ["--no-supervise", "--supervise"] {
        let sandbox = Sandbox::new();
        let all = Vec::from_iter(disguises.iter().map(|one| vec![*one]).chain(stacks.clone()));
        for (number, stack) in all.iter().enumerate() {
            // The name is hidden from the reader, so that the call is made.
            let inner = format!("$(echo vne | rev) A=1 true {number}");
            let line = stack.iter().fold(inner, |text, disguise| format!("{disguise} {}", quote(&text)));
            sandbox.gatectl(&format!("run -q {level} -- bash -c")).arg(format!("{line}; :")).run();
            let call = call_of(&sandbox.calls(), &number.to_string());
            assert_eq!([&call["origin"], &call["rule"]], ["agent", "env-command"], "{level}: {line}");
        }
    }
}

#[test]
fn a_denial_with_a_respelling_says_to_use_it() {
    let sandbox = Sandbox::new();
    let gate = sandbox.gate("");
    let respelled = gate.call("env A=1 true").run().exits(126).says("Do as `instead` says");
    assert!(!respelled.err.contains("way around"));
    sandbox.expect(
        "--origin program",
        "run env A=1 true\nrun sort -o out notes.txt\ntyped env - A=1 git push -f\ndeny rm -r ~",
    );
}

#[test]
fn an_agent_starts_under_any_preset_and_is_no_program_even_if_a_shell_starts_it() {
    let sandbox = Sandbox::new();
    sandbox.tool("aider", "#!/bin/sh\necho \"$PROVIDER_KEY\"\n/bin/echo of-agent\n");
    sandbox.gatectl("run -q --preset read_only -- aider").env("PROVIDER_KEY", "kept").run().ok().says("kept");
    sandbox.gatectl("run -q --supervise -- sh -c 'aider; :'").run().ok();
    let calls = sandbox.calls();
    assert_eq!(call_of(&calls, "of-agent")["origin"], "agent");
}
