//! Says how an item is labelled and drawn on a row. Only the node that logged the item can tell.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::rows::RowId;
use super::tags::Tags;
use crate::analysis::NodeView;
use crate::link::{Item, Wait};
use crate::model::{Bytes, StackIndex};
use crate::storage::records::CallKind;

/// What a transfer or an instance is for, usually as a source line. An instance is named by the
/// line that wrote it last, or else by its regions, or else by the operation that made it.
#[inline]
pub fn purpose<'a>(view: NodeView<'a>, item: &Item) -> Option<Cow<'a, str>> {
    let Item::Instance(instance) = item else { return view.node.op_label(item.op()) };
    let line = view.node.op_source(view.uses.last_writer(instance)).map(Cow::Borrowed);
    line.or_else(|| view.layouts.region_names(instance.uid()).map(Cow::Owned))
        .or_else(|| view.node.op_label(instance.op()))
}

/// The texts that many bars share. The name decides their colour.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Label<'a> {
    pub name: Cow<'a, str>,
    pub note: Cow<'a, str>,
    pub kind: Cow<'a, str>,
    pub tag: Option<Cow<'a, str>>,
    /// The stack that called the function of its line, so that a caller can be highlighted.
    pub caller: Option<StackIndex>,
}

impl<'a> Label<'a> {
    pub fn new(view: NodeView<'a>, item: &Item, tag: Option<&'static str>) -> Self {
        let (node, kind) = (view.node, item.kind());
        let purpose = || purpose(view, item).unwrap_or(kind.into());
        let (name, note) = match item {
            Item::Work(work) if work.kind.is_task() => {
                (node.work_name(work), node.op_source(work.op).unwrap_or("").into())
            }
            Item::Work(_) | Item::Call(_) => (node.item_name(item), "".into()),
            Item::Transfer(_) => (purpose(), kind.into()),
            Item::Instance(instance) => (purpose(), instance.size.to_string().into()),
        };
        let op = match item {
            Item::Instance(instance) => view.uses.last_writer(instance),
            Item::Work(work) if work.kind.is_task() => work.op,
            Item::Transfer(_) => item.op(),
            Item::Work(_) | Item::Call(_) => None,
        };
        let caller = node.origin(op).and_then(|origin| node.places().stacks[origin.stack].caller);
        // With no line, a finding blames the task that wrote an instance, which its name does not say.
        let writer = || node.op_label(op).filter(|writer| *writer != name);
        let tag = if matches!(item, Item::Instance(_)) { writer() } else { tag.map(Into::into) };
        Self { name, note, kind: kind.into(), tag, caller }
    }
}

/// All that is needed to draw an item on a row, but for its span.
#[derive(Serialize, Deserialize)]
pub struct BarStyle<'a> {
    pub label: Label<'a>,
    /// The [`amount`](super::groups::Bar::amount) of the item's first bar.
    pub amount: i64,
    /// An instance's bytes, which decide the height of its lane.
    pub size: Bytes,
    pub waits: Cow<'a, [Wait]>,
    pub on_path: bool,
}

impl<'a> BarStyle<'a> {
    #[inline]
    pub fn of(view: NodeView<'a>, tags: &Tags, item: &Item<'a>, row: RowId, on_path: bool) -> Self {
        let label = Label::new(view, item, tags.tag(view.node, item));
        let mut style =
            Self { label, amount: 0, size: Bytes::ZERO, waits: Cow::default(), on_path };
        match (item, row) {
            (Item::Work(work), _) if !row.is_device() => style.waits = work.waits.into(),
            (Item::Instance(instance), _) => style.size = instance.size,
            (Item::Transfer(transfer), RowId::Channel(key)) => {
                let share = transfer.channels().find(|&(channel, _)| channel == key);
                style.amount = share.map_or(0, |(_, bytes)| bytes.0);
            }
            (Item::Call(call), _) if call.kind != CallKind::AsyncEffect => {
                style.amount = call.caller.map_or(0, |caller| call.id.0 as i64 - caller.0 as i64);
            }
            _ => {}
        }
        style
    }

    /// A copy that allocates nothing.
    pub fn borrowed(&self) -> BarStyle<'_> {
        let Label { name, note, kind, tag, caller } = &self.label;
        let [name, note, kind] = [name, note, kind].map(|text| Cow::Borrowed(&**text));
        let label =
            Label { name, note, kind, tag: tag.as_deref().map(Cow::Borrowed), caller: *caller };
        BarStyle { label, waits: Cow::Borrowed(&self.waits), ..*self }
    }
}
