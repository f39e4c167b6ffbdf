//! A manifest on its way from some layout to ours, remembering where each key was written.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::{Map, Value};

use crate::document::{Document, Problem, dotted};
use crate::text::{self, pointer_step};
use crate::{Error, Result};

pub(crate) struct Source {
    /// An object. Layouts rename its keys until only ours remain.
    pub value: Value,
    documents: Vec<Arc<Document>>,
    /// Our pointer, and the document and pointer that it came from. Later entries win.
    origins: Vec<(String, usize, String)>,
    /// The layout's own names for keys, which a misspelling may be aiming at.
    layout_keys: Vec<&'static str>,
}

impl Source {
    /// Starts from the object at `pointer` in `document`.
    pub fn new(document: impl Into<Arc<Document>>, pointer: &str) -> Result<Self> {
        let document = document.into();
        let value = document.value.pointer(pointer).filter(|value| value.is_object()).cloned().ok_or_else(|| {
            let fix = "Write keys and values, starting with `name`, `version` and `inputSchema`.";
            document.error(pointer, Problem::new("expected an object", fix))
        })?;
        let origins = vec![(String::new(), 0, pointer.to_owned())];
        Ok(Self { value, documents: vec![document], origins, layout_keys: Vec::new() })
    }

    /// Starts from all of `document`, whatever it holds.
    pub fn whole(document: Document) -> Self {
        let value = document.value.clone();
        Self { value, documents: vec![document.into()], origins: Vec::new(), layout_keys: Vec::new() }
    }

    pub fn get(&self, pointer: &str) -> Option<&Value> {
        self.value.pointer(pointer).filter(|value| !value.is_null())
    }

    pub fn take(&mut self, pointer: &str) -> Option<Value> {
        let (parent, key) = pointer.rsplit_once('/')?;
        self.value.pointer_mut(parent)?.as_object_mut()?.shift_remove(key).filter(|value| !value.is_null())
    }

    /// Sets a key that the manifest left out.
    pub fn or_insert(&mut self, pointer: &str, value: impl Into<Value>) {
        let slot = pointer.split('/').skip(1).try_fold(&mut self.value, |parent, key| {
            if parent.is_null() {
                *parent = Map::new().into();
            }
            Some(parent.as_object_mut()?.entry(key).or_insert(Value::Null))
        });
        if let Some(slot @ Value::Null) = slot {
            *slot = value.into();
        }
    }

    /// Gives a layout's key our name for it.
    pub fn rename(&mut self, from: &'static str, to: &str) -> Result<()> {
        self.layout_keys.push(from);
        let Some(value) = self.take(from) else { return Ok(()) };
        if self.get(to).is_some() {
            let message = format!("`{}` and `{}` set the same thing", dotted(from), dotted(to));
            return Err(self.error(from, Problem::new(message, "Keep one of the two.")));
        }
        self.or_insert(to, value);
        let (document, pointer) = self.origin(from);
        self.origins.push((to.to_owned(), document, pointer));
        Ok(())
    }

    /// Fills keys that are still missing from another file. Each pair is a pointer there and ours.
    pub fn fill_from(&mut self, document: Document, keys: &[(impl AsRef<str>, impl AsRef<str>)]) {
        for (from, to) in keys.iter().map(|(from, to)| (from.as_ref(), to.as_ref())) {
            if let (Some(value), None) = (document.value.pointer(from), self.get(to)) {
                self.or_insert(to, value.clone());
                self.origins.push((to.to_owned(), self.documents.len(), from.to_owned()));
            }
        }
        self.documents.push(document.into());
    }

    /// Removes a layout's section once its keys have been renamed. Whatever is left in it is unknown.
    pub fn close_section(&mut self, pointer: &'static str) -> Result<()> {
        self.layout_keys.push(pointer);
        if self.get(pointer).is_some_and(|section| !section.is_object()) {
            let message = format!("`{}` must be an object", dotted(pointer));
            return Err(self.error(pointer, Problem::new(message, "Write its settings as keys and values.")));
        }
        self.allow_only(pointer, &[])?;
        self.take(pointer);
        Ok(())
    }

    /// Drops `x-` and empty keys from an object, and refuses any that is not `known`.
    pub fn allow_only(&mut self, pointer: &str, known: &[&str]) -> Result<()> {
        let Some(object) = self.value.pointer_mut(pointer).and_then(Value::as_object_mut) else { return Ok(()) };
        object.retain(|key, value| !(key.starts_with("x-") || value.is_null() && known.contains(&key.as_str())));
        let Some(unknown) = object.keys().find(|key| !known.contains(&key.as_str())).cloned() else { return Ok(()) };

        let layout_keys = self.layout_keys.iter().filter_map(|key| key.strip_prefix(pointer)?.strip_prefix('/'));
        let candidates = known.iter().copied().chain(layout_keys.filter(|key| !key.contains('/')));
        let fix = match text::nearest(&unknown, candidates) {
            Some(nearest) => format!("Did you mean `{nearest}`?"),
            None => format!("Remove it, or name it `x-{unknown}` to keep it as a note."),
        };
        let at = format!("{pointer}{}", pointer_step(&unknown));
        Err(self.error(&at, Problem::new(format!("unknown key `{}`", dotted(&at)), fix)))
    }

    pub fn error(&self, pointer: &str, problem: Problem) -> Error {
        let (document, pointer) = self.origin(pointer);
        self.documents[document].error(&pointer, problem)
    }

    /// The key at `pointer`, as the author spelt it.
    pub fn spelling(&self, pointer: &str) -> String {
        dotted(&self.origin(pointer).1)
    }

    pub fn paths(&self) -> Vec<PathBuf> {
        self.documents.iter().map(|document| document.path.clone()).collect()
    }

    fn origin(&self, pointer: &str) -> (usize, String) {
        let found = self.origins.iter().rev().find(|(ours, ..)| Path::new(pointer).starts_with(ours));
        found.map_or((0, pointer.to_owned()), |(ours, document, theirs)| {
            (*document, format!("{theirs}{}", &pointer[ours.len()..]))
        })
    }
}
