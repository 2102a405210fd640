//! Compiles the library that `profview record --heap` preloads, with the C compiler that links Rust.
//!
//! It is built here because a cluster's compute nodes may have no compiler. Where it cannot be
//! built, the file is empty and `--heap` says so: nothing else needs it.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::{env, fs};

const FOLDER: &str = "heap_sampler";
const SOURCES: [&str; 5] =
    ["malloc.c", "table.c", "page_use.c", "native_stack.c", "python_stack.c"];
const FLAGS: &str = "-std=gnu11 -O2 -Wall -Wextra -shared -fPIC -fvisibility=hidden -fno-builtin \
    -fasynchronous-unwind-tables -pthread -static-libgcc -s -Wl,-z,defs,-z,now";

fn compile(library: &Path) -> Result<(), Box<dyn Error>> {
    let mut compiler = cc::Build::new().try_get_compiler()?.to_command();
    compiler.args(FLAGS.split_whitespace()).args(SOURCES.map(|name| Path::new(FOLDER).join(name)));
    let output = compiler.args(["-lgcc_eh", "-ldl", "-o"]).arg(library).output()?;
    match output.status.success() {
        true => Ok(()),
        false => Err(String::from_utf8_lossy(&output.stderr).replace('\n', " ").into()),
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed={FOLDER}");
    let library = PathBuf::from(env::var("OUT_DIR")?).join("heap_sampler.so");
    fs::write(&library, "")?;
    if env::var("CARGO_CFG_TARGET_OS")? == "linux"
        && let Err(error) = compile(&library)
    {
        println!("cargo::warning=`profview record --heap` will not work: {error}");
        fs::write(&library, "")?;
    }
    Ok(())
}
