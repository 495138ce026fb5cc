//! `rlopt library best` and `jobs`: tables for people, and JSON.

use std::io::Write;
use std::path::PathBuf;
use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Context, Result, ensure};
use rlopt_library::{Entry, Filter, Job, Library, Target, Workload};
use rlopt_tuning::tuned_modules;
use serde::Serialize;
use serde_json::{Value, json};

#[derive(clap::Args)]
pub struct LibraryArg {
    /// The library's folder
    #[arg(long = "library", value_name = "DIR")]
    pub path: PathBuf,
}

#[derive(clap::Args)]
#[command(after_help = r#"Example:
  rlopt library best --library tuning --target 'llvm -mcpu=znver4' --task matmul --args '[64, 64]'"#)]
pub struct BestArgs {
    #[command(flatten)]
    library: LibraryArg,
    /// Only this target, with its options in any order
    #[arg(long, allow_hyphen_values = true)]
    target: Option<String>,
    /// Only this task
    #[arg(long)]
    task: Option<String>,
    /// Only the workload with these arguments
    #[arg(long, value_name = "JSON", requires_all = ["target", "task"], value_parser = parse_json)]
    args: Option<Value>,
    /// And these named arguments
    #[arg(long, value_name = "JSON", requires = "args", value_parser = parse_json)]
    kwargs: Option<Value>,
    /// Print an array, with the configurations
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub struct JobsArgs {
    #[command(flatten)]
    library: LibraryArg,
    /// List this job's tasks
    id: Option<String>,
    /// Print the trials that it kept instead, as an AutoTVM log
    #[arg(long, requires = "id", conflicts_with = "json")]
    trials: bool,
    /// Print an array; each job has its tasks
    #[arg(long)]
    json: bool,
}

fn parse_json(text: &str) -> serde_json::Result<Value> {
    serde_json::from_str(text)
}

/// Prints items as they come: as a JSON array, or as the rows of a table.
struct Listing<'a, W> {
    out: &'a mut W,
    json: bool,
    count: usize,
}

impl<'a, W: Write> Listing<'a, W> {
    fn new(out: &'a mut W, json: bool, heading: String) -> Result<Self> {
        if json { write!(out, "[") } else { writeln!(out, "{heading}") }?;
        Ok(Self { out, json, count: 0 })
    }

    fn item(&mut self, item: &impl Serialize, row: impl FnOnce() -> String) -> Result<()> {
        self.count += 1;
        if self.json {
            let separator = if self.count > 1 { "," } else { "" };
            return Ok(write!(self.out, "{separator}\n{}", serde_json::to_string(item)?)?);
        }
        // A log's text must not steer the terminal.
        Ok(writeln!(self.out, "{}", row().replace(char::is_control, "\u{fffd}"))?)
    }

    fn end(self) -> Result<()> {
        Ok(if self.json { writeln!(self.out, "\n]") } else { Ok(()) }?)
    }
}

fn describe(Workload { task, args, kwargs, .. }: &Workload) -> String {
    if *kwargs == json!({}) { format!("{task} {args}") } else { format!("{task} {args} {kwargs}") }
}

pub fn best(args: BestArgs, out: &mut impl Write) -> Result<()> {
    let library = Library::open(&args.library.path)?;
    let row = |cost: &str, job: &str, target: &str, workload: &str| {
        format!("{cost:>12}  {job:16}  {target:40}  {workload}")
    };
    let mut listing = Listing::new(out, args.json, row("cost", "job", "target", "workload"))?;
    let mut show = |entry: Entry| {
        let Entry { trial, cost, job, .. } = &entry;
        listing.item(&entry, || {
            let cost = if cost.fract() == 0.0 && cost.abs() < 1e12 {
                cost.to_string()
            } else {
                format!("{cost:.5e}")
            };
            let name = tuned_modules::module_name(trial)
                .map(|name| format!("{name}: "))
                .unwrap_or_default();
            row(&cost, job.as_str(), trial.target.as_str(), &(name + &describe(&trial.workload)))
        })
    };
    let mut filter = Filter::default();
    (filter.target, filter.task) = (args.target.as_deref().map(Target::new), args.task);
    if let (Some(target), Some(task), Some(given)) = (&filter.target, &filter.task, args.args) {
        let workload = Workload::new(task, given, args.kwargs.unwrap_or(json!({})));
        library.best(target, &workload)?.map(show).transpose()?;
    } else {
        library.entries(&filter, &mut show)?;
    }
    listing.end()
}

pub fn jobs(args: JobsArgs, out: &mut impl Write) -> Result<()> {
    let library = Library::open(&args.library.path)?;
    let mut jobs = library.jobs()?;
    if let Some(id) = &args.id {
        jobs.retain(|job| job.id.as_str() == id);
        let job = jobs
            .first()
            .with_context(|| format!("{} has no job {id}", args.library.path.display()))?;
        if args.trials {
            ensure!(job.keeps_trials, "the job {id} ran without --keep-trials");
            return library.trials(&job.id, |trial| Ok(writeln!(out, "{}", trial.to_autotvm())?));
        } else if !args.json {
            return tasks(&library, job, out);
        }
    }
    let row = |[id, start, end, trials, platform, target, description]: [&str; 7]| {
        format!(
            "{id:16}  {start:20}  {end:20}  {trials:>8}  {platform:14}  {target:40}  {description}"
        )
    };
    let heading = row(["job", "start", "end", "trials", "platform", "target", "description"]);
    let mut listing = Listing::new(out, args.json, heading)?;
    for job in &jobs {
        let (mut whole, mut tasks) = (serde_json::to_value(job)?, Vec::new());
        if args.json {
            library.tasks(&job.id, |task| {
                serde_json::to_value(task).map(|task| tasks.push(task)).map_err(anyhow::Error::from)
            })?;
        }
        whole["tasks"] = tasks.into();
        let target = job
            .target
            .as_ref()
            .map_or(if job.trials == 0 { "" } else { "several" }, Target::as_str);
        let (start, end) = (date(job.start), job.end.map_or("unfinished".into(), date));
        listing.item(&whole, || {
            row([
                job.id.as_str(),
                &start,
                &end,
                &job.trials.to_string(),
                &job.platform,
                target,
                &job.description,
            ])
        })?;
    }
    listing.end()
}

fn tasks(library: &Library, job: &Job, out: &mut impl Write) -> Result<()> {
    let row = |trials: &str, tuner: &str, target: &str, workload: &str| {
        format!("{trials:>8}  {tuner:18}  {target:40}  {workload}")
    };
    let mut listing = Listing::new(out, false, row("trials", "tuner", "target", "workload"))?;
    library.tasks(&job.id, |task| {
        listing.item(&task, || {
            row(
                &task.trials.to_string(),
                &task.tuner,
                task.target.as_str(),
                &describe(&task.workload),
            )
        })
    })
}

/// A log may hold any number, but only the years from 1970 to 9999 can be written as dates.
fn date(seconds: f64) -> String {
    if !(0.0..2.5e11).contains(&seconds) {
        return format!("{seconds:e}");
    }
    humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_secs_f64(seconds)).to_string()
}
