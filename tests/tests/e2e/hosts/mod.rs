//! Problems of the user's own, mostly on the host of `tests/c/host.c`, whose optimum is known.

mod logs;
mod mistakes;
mod rollouts;
mod tutorial;

use rlopt_tests::Sandbox;

/// The host's kinds of decision, and their actions.
const KINDS: [(&str, &str); 3] =
    [("tier", "3"), ("evict", "'candidates'"), ("threshold", "'number'")];

/// A folder with the host, 30 modules in `inputs`, and the problem `KIND.toml` for each kind.
pub fn with_host() -> Sandbox {
    let sandbox = Sandbox::default();
    sandbox.ok(
        r#"cc -O1 -std=gnu11 -Wall -Wextra -Werror -I"$CHECKOUT/ffi/include" "$CHECKOUT/tests/c/host.c" \
            "$BUILT/librlopt_runtime.a" -lm -o host"#,
    );
    for module in 0..30 {
        sandbox.write(&format!("inputs/{module}.txt"), module.to_string());
    }
    for (kind, actions) in KINDS {
        let text = format!(
            "name = '{kind}'\nfeatures = ['calls', 'bytes', 'loops']\nactions = {actions}\n\n[rollout]\n\
             command = ['./host', '{kind}', '{{module}}', '{{model}}', '{{log}}', '{{seed}}']\n\
             modules = 'inputs/*.txt'\n"
        );
        sandbox.write(&format!("{kind}.toml"), text);
    }
    sandbox
}

/// The mean cost of a decision in modules that no run has seen.
struct Costs {
    policy: f64,
    heuristic: f64,
    optimum: f64,
}

impl Costs {
    /// Exports a run's policy, and deploys it in the host.
    fn of(sandbox: &Sandbox, kind: &str, run: &str) -> Self {
        let printed = sandbox.ok(&format!(
            r#"trainer export {run}.onnx --run {run} >&2
            for module in {{1000..1199}}; do ./host {kind} <(echo $module) {run}.rlopt '' ''; done"#
        ));
        let numbers =
            Vec::from_iter(printed.split_whitespace().map(|it| it.parse::<f64>().unwrap()));
        let [policy, heuristic, optimum] =
            [0, 1, 2].map(|column| numbers[column..].iter().step_by(3).sum::<f64>() / 8000.0);
        Self { policy, heuristic, optimum }
    }

    /// The share of the gap between the heuristic and the optimum that the policy closes.
    fn gap_closed(&self) -> f64 {
        (self.heuristic - self.policy) / (self.heuristic - self.optimum)
    }
}
