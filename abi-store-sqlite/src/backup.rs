//! A consistent copy of a live database.

use std::{fs::File, path::Path};

use tempfile::NamedTempFile;

use crate::{connection, error::Cause};

/// The copy gets its name only when it is whole and on disk.
pub(crate) fn copy(database: &Path, target: &Path) -> Result<(), Cause> {
    let target = std::path::absolute(target)?;
    let directory = target.parent().filter(|it| it.is_dir()).ok_or(Cause::NoDirectory)?;
    if target.exists() {
        return Err(Cause::Exists);
    }
    let draft = NamedTempFile::new_in(directory)?;
    let source = connection::reader(database)?;
    source.execute_batch("PRAGMA query_only = OFF; PRAGMA temp_store = FILE;")?;
    source.execute("VACUUM INTO ?1", [draft.path().to_string_lossy()])?;
    draft.as_file().sync_all()?;
    draft.persist_noclobber(&target).map_err(|failed| failed.error)?;
    if cfg!(unix) {
        File::open(directory)?.sync_all()?;
    }
    Ok(())
}
