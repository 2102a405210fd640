//! What an item looks like on a row. Its own node says so, wherever the row is.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::rows::RowId;
use super::tags::Tags;
use crate::analysis::NodeView;
use crate::analysis::time::Side;
use crate::link::{Item, Wait};
use crate::model::Bytes;
use crate::storage::records::CallKind;

/// A name, which decides a bar's colour, and a note.
pub type Label<'a> = (Cow<'a, str>, Cow<'a, str>);

/// The kind of the items that have a label, and their tag if they have one.
pub type Class<'a> = (Cow<'a, str>, Option<Cow<'a, str>>);

#[derive(Serialize, Deserialize)]
pub struct BarStyle<'a> {
    pub label: Label<'a>,
    pub class: Class<'a>,
    /// The [`amount`](super::groups::Bar::amount) of its first bar.
    pub amount: i64,
    /// An instance's bytes.
    pub size: Bytes,
    pub waits: Cow<'a, [Wait]>,
    pub on_path: bool,
}

pub fn label<'a>(NodeView { node: run, uses, layouts }: NodeView<'a>, item: &Item) -> Label<'a> {
    match item {
        Item::Work(work) if work.kind.is_task() => {
            (run.work_name(work), run.op_source(work.op).unwrap_or("").into())
        }
        Item::Work(_) | Item::Call(_) => (run.item_name(item), "".into()),
        Item::Transfer(_) => {
            (run.op_label(item.op()).unwrap_or(item.kind().into()), item.kind().into())
        }
        Item::Instance(instance) => {
            let name = run
                .op_source(uses.last_writer(instance))
                .map(Cow::Borrowed)
                .or_else(|| layouts.region_names(instance.uid()).map(Cow::Owned));
            (
                name.or_else(|| run.op_label(instance.op())).unwrap_or(item.kind().into()),
                instance.size.to_string().into(),
            )
        }
    }
}

fn amount(item: &Item, place: RowId) -> i64 {
    match (item, place) {
        (Item::Transfer(transfer), RowId::Channel(key)) => {
            transfer.channels().find(|share| share.0 == key).map_or(0, |share| share.1.0)
        }
        (Item::Call(call), _) if call.kind != CallKind::AsyncEffect => {
            call.caller.map_or(0, |caller| call.id.0 as i64 - caller.0 as i64)
        }
        _ => 0,
    }
}

impl<'a> BarStyle<'a> {
    #[inline]
    pub fn new(
        view: NodeView<'a>,
        tags: &Tags,
        item: &Item<'a>,
        place: RowId,
        on_path: bool,
    ) -> Self {
        let waits = match item {
            Item::Work(work) if !matches!(place, RowId::Processor(_, Side::Device)) => work.waits,
            _ => &[],
        };
        Self {
            label: label(view, item),
            class: (item.kind().into(), tags.tag(view.node, item).map(Into::into)),
            amount: amount(item, place),
            size: if let Item::Instance(instance) = item { instance.size } else { Bytes::ZERO },
            waits: waits.into(),
            on_path,
        }
    }

    pub fn borrowed(&self) -> BarStyle<'_> {
        let Self { label, class, waits, .. } = self;
        BarStyle {
            label: (Cow::Borrowed(&label.0), Cow::Borrowed(&label.1)),
            class: (Cow::Borrowed(&class.0), class.1.as_deref().map(Cow::Borrowed)),
            waits: Cow::Borrowed(waits),
            ..*self
        }
    }
}
