//! `--cluster`, on a real Dask scheduler and real workers on loopback.

use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::time::Duration;

use rlopt_tests::Sandbox;

const TRAIN: &str = "trainer train corpus --from heuristic --seed 7 --set modules=4 --set rollouts=3 --set cloning.steps=50 --set iterations=5";

/// Sets the variable by which Python finds Dask.
static DASK: LazyLock<String> = LazyLock::new(|| {
    let folder = Sandbox::default().ok(r#". "$CHECKOUT/scripts/env.sh"; dask_folder"#);
    format!("export PYTHONPATH='{}';", folder.trim_end())
});

/// A command in the background, which ends with all that it has started.
struct Daemon(Child);

impl Daemon {
    fn start(sandbox: &Sandbox, line: &str) -> Self {
        let mut command = sandbox.command(&format!("{} export TMPDIR=$PWD; {line}", *DASK));
        Self(command.process_group(0).stdout(Stdio::piped()).spawn().unwrap())
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let group = format!("kill -KILL -- -{} 2>/dev/null", self.0.id());
        let _ = (Command::new("bash").args(["-c", &group]).status(), self.0.wait());
    }
}

fn await_file(sandbox: &Sandbox, name: &str, log: &str) {
    let appears = (0..3000).any(|_| {
        std::thread::sleep(Duration::from_millis(100));
        sandbox.path(name).metadata().is_ok_and(|file| file.len() > 0)
    });
    assert!(appears, "no {name}: {}", String::from_utf8_lossy(&sandbox.read(log)));
}

/// Dask's own scheduler, and its address.
fn scheduler(sandbox: &Sandbox) -> (Daemon, String) {
    let line = "exec python3 -m dask scheduler --host 127.0.0.1 --port 0 --no-dashboard --dashboard-address 127.0.0.1:0 --scheduler-file s.json 2>s.log";
    let daemon = Daemon::start(sandbox, line);
    await_file(sandbox, "s.json", "s.log");
    (daemon, sandbox.json("sleep 0.1; cat s.json")["address"].as_str().unwrap().into())
}

/// Dask's own worker. Its compiler runs `hook` before each module, with their count in `$n`.
fn worker(sandbox: &Sandbox, address: &str, name: &str, hook: &str) -> Daemon {
    let log = sandbox.path(&format!("{name}.modules")).display().to_string();
    let script = format!(
        r#"if [ "$1" = -cc1 ]; then echo >>'{log}'; n=$(wc -l <'{log}'); {hook}
        fi; exec "$CLANG" "$@""#
    );
    sandbox.script(name, &script);
    let line = format!(
        "export HERE=$PWD WORKER=$$ RLOPT_CLANG=${{RLOPT_CLANG:-$PWD/{name}}}
        exec python3 -m dask worker {address} --name {name} --host 127.0.0.1 --nthreads 1 --no-nanny --no-dashboard --dashboard-address 127.0.0.1:0 2>{name}.log"
    );
    Daemon::start(sandbox, &line)
}

fn with_local_run() -> (Sandbox, String) {
    let sandbox = Sandbox::default();
    sandbox.small_corpus(5);
    sandbox.ok(&format!("{TRAIN} --run local"));
    let expected = sandbox.run_result("local");
    (sandbox, expected)
}

#[test]
fn a_local_cluster_is_on_loopback_and_gives_what_local_workers_give() {
    let (sandbox, expected) = with_local_run();
    // Nothing stays in this cache, so every task must fetch its files.
    let mut cluster =
        Daemon::start(&sandbox, "RLOPT_WORKER_CACHE=0 exec rlopt cluster --port 0 2>log");
    let mut address = String::new();
    BufReader::new(cluster.0.stdout.take().unwrap()).read_line(&mut address).unwrap();
    let (dask, on) = (&*DASK, format!("--cluster {}", address.trim_end()));
    let hosts = sandbox.ok(&format!(
        r#"{dask} python3 -c "
import psutil
root = psutil.Process({})
sockets = [it for process in [root, *root.children(True)] for it in process.net_connections()]
print(*{{it.laddr.ip for it in sockets if it.status == 'LISTEN'}})""#,
        cluster.0.id()
    ));
    assert_eq!(hosts, "127.0.0.1\n");

    sandbox.ok(&format!("{dask} {TRAIN} --run remote {on}"));
    assert_eq!(sandbox.run_result("remote"), expected);
    // The survey holds the episodes that calibrate a policy.
    let survey = |run| {
        let bytes = sandbox.read(&format!("{run}/survey.safetensors"));
        let size = u64::from_le_bytes(*bytes.first_chunk().unwrap()) as usize;
        let (header, arrays) = bytes[8..].split_at(size);
        (serde_json::from_slice::<serde_json::Value>(header).unwrap(), arrays.to_vec())
    };
    assert!(survey("remote") == survey("local"));

    sandbox.ok(&format!(
        "{dask} trainer tune corpus --library library --budget 5m {on}
        trainer library pack --library library"
    ));
    let [local, remote] = ["", &on].map(|on| {
        let line = format!("{dask} trainer evaluate corpus --tuned tuned.pack --json {on}");
        let mut report = sandbox.json(&line);
        report["compile_seconds"].take();
        report
    });
    assert_eq!((&remote["tuned"]["replayed"], &local), (&5.into(), &remote));

    // A host of the user's own needs no clang.
    let host = crate::hosts::with_host();
    let train = "trainer train --problem tier.toml --set iterations=2 --set modules=2 --set survey=4 --set cloning.steps=50";
    host.ok(&format!("{dask} {train} --run local; {train} --run remote {on}"));
    assert_eq!(host.run_result("remote"), host.run_result("local"));

    sandbox.ok("head -c 3000 corpus/m0.cpp.bc >cut; mv cut corpus/m0.cpp.bc");
    let report = sandbox.json(&format!("{dask} trainer evaluate corpus --json {on}"));
    assert_eq!(report["skipped"].as_array().unwrap().len(), 1);
}

#[test]
fn workers_that_die_straggle_or_join_late_change_nothing() {
    let (sandbox, expected) = with_local_run();
    let (_scheduler, address) = scheduler(&sandbox);
    let dies = r#"[ $n != 8 ] || { echo >"$HERE/dead"; kill -KILL -- -$WORKER; exit 1; }"#;
    let _first = worker(&sandbox, &address, "dies", dies);
    let mut trainer =
        Daemon::start(&sandbox, &format!("{TRAIN} --run remote --cluster {address} 2>log"));
    await_file(&sandbox, "dead", "log");
    // It would outlast the limit on time, and fail its module, were it not overtaken.
    let straggles =
        r#"[ $n != 1 ] || { echo >"$HERE/stuck"; while kill -0 $WORKER; do sleep 1; done; }"#;
    let _second = worker(&sandbox, &address, "straggles", straggles);
    await_file(&sandbox, "stuck", "log");
    let _third = worker(&sandbox, &address, "faulty", "[ $n != 4 ] || kill -KILL $PPID");

    let (status, log) = (trainer.0.wait().unwrap(), sandbox.ok("cat log"));
    assert!(status.success() && log.contains("the worker dies (tcp://"), "{log}");
    assert_eq!(sandbox.run_result("remote"), expected, "{log}");
    assert_eq!(sandbox.read("straggles.modules"), b"\n");
}

#[test]
#[ignore = "slow; `make test-slow` runs it"]
fn another_compiler_is_refused_and_a_lost_scheduler_leaves_a_run_that_resumes() {
    let (sandbox, expected) = with_local_run();
    let (scheduler, address) = scheduler(&sandbox);
    let line = format!(
        "RLOPT_CLANG=clang-19 exec python3 -m dask worker {address} --name old --host 127.0.0.1 --no-nanny --no-dashboard --dashboard-address 127.0.0.1:0 2>old.log"
    );
    let _old = Daemon::start(&sandbox, &line);
    let train = format!("{} {TRAIN} --run remote --cluster {address}", *DASK);
    sandbox.fails(&train, &["every worker is refused", "the worker old (", "with clang 19."]);

    let hook = format!("[ $n != 16 ] || kill -KILL {}", scheduler.0.id());
    let _worker = worker(&sandbox, &address, "fit", &hook);
    sandbox.ok("timeout 300 bash -c 'until grep -qs Registered fit.log; do sleep 0.1; done'");
    sandbox.fails(&train, &["refused the worker old", "the scheduler is lost"]);
    let (summary, log) = sandbox.outputs(&format!("{TRAIN} --run remote"));
    assert!(log.contains("Resuming") && summary.contains("0 modules skipped"), "{log}{summary}");
    assert_eq!(sandbox.run_result("remote"), expected);
}

#[test]
fn a_cluster_that_is_not_there_gives_a_clear_error() {
    let sandbox = Sandbox::default();
    sandbox.small_corpus(1);
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = silent.local_addr().unwrap();
    let evaluate = format!("{} trainer evaluate corpus --cluster", *DASK);
    for address in [&format!("tcp://{address}")[..], "nonsense://"] {
        sandbox.fails(&format!("{evaluate} {address}"), &[address, "cannot reach its scheduler"]);
    }
    sandbox.script("bare", r#"exec python3 -S "$@""#);
    let evaluate = format!("trainer evaluate corpus --cluster {address}");
    sandbox.fails(
        &format!("PYTHONPATH= RLOPT_PYTHON=./bare {evaluate}"),
        &["pip install distributed"],
    );
    sandbox.fails(&format!("RLOPT_PYTHON=./none {evaluate}"), &["cannot run ./none"]);
}
