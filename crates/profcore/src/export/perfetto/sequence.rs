//! Writes tracks, slices and counters as one sequence of packets. A sequence writes each text
//! once and then refers to it by number. It shares nothing with other sequences.

use std::borrow::Cow;
use std::io::{self, Write};

use flate2::Compression;
use flate2::write::ZlibEncoder;
use prost::Message;
use rustc_hash::FxHashMap;

use super::messages::*;
use crate::model::{Nanos, Span, Steps};

/// Packets are compressed this many bytes at a time. Perfetto wants less than 512 KB.
const CHUNK_BYTES: usize = 256 << 10;

/// What Perfetto shows among a slice's arguments.
pub enum Value<'a> {
    Flag,
    Number(i64),
    Text(Cow<'a, str>),
}

/// Something that lasts, or happens at one instant.
#[derive(Default)]
pub struct Slice<'a> {
    pub span: Span,
    pub is_instant: bool,
    pub name: Cow<'a, str>,
    pub category: &'static str,
    pub arguments: Vec<(&'static str, Value<'a>)>,
    /// The flows that start here.
    pub tails: Vec<u64>,
    /// The flows that end here.
    pub heads: Vec<u64>,
}

/// A track, or a group of them.
#[derive(Clone, Copy)]
pub struct Track(u64);

impl Track {
    /// The group of all others. Perfetto orders tracks as we ask only inside a group.
    pub const RUN: Self = Self(1);
}

/// Each of these has its own table of texts.
#[derive(Clone, Copy)]
enum Text {
    Category,
    Name,
    Argument,
    Value,
}

#[derive(Default)]
pub struct Sequence<'a> {
    id: u32,
    window: Span,
    tracks: u32,
    texts: [FxHashMap<Cow<'a, str>, u64>; 4],
    /// The texts that the next packet must define.
    new_texts: Option<InternedData>,
    uncompressed: Vec<u8>,
    compressed: Vec<u8>,
}

fn encode(packet: TracePacket, out: &mut Vec<u8>) -> io::Result<()> {
    Ok(Trace { packet: Some(packet) }.encode(out)?)
}

/// What a trace starts with: an attribute that says that profview wrote it, and [`Track::RUN`].
pub fn opening() -> io::Result<Vec<u8>> {
    let mut out = Vec::new();
    let attribute = vec![Attribute { key: "generator".into(), string_value: "profview".into() }];
    let trace_attributes = Some(TraceAttributes { attribute });
    encode(TracePacket { trace_attributes, ..Default::default() }, &mut out)?;
    let track_descriptor = Some(TrackDescriptor {
        uuid: Track::RUN.0,
        name: "Run".into(),
        child_ordering: EXPLICIT_ORDER,
        ..Default::default()
    });
    let packet =
        TracePacket { trusted_packet_sequence_id: 1, track_descriptor, ..Default::default() };
    encode(packet, &mut out)?;
    Ok(out)
}

impl<'a> Sequence<'a> {
    /// The sequence at `position` among a trace's. Times outside `window` move to its edge.
    pub fn new(position: u32, window: Span) -> io::Result<Self> {
        let mut sequence = Self { id: position + 2, window, ..Self::default() };
        sequence.write(TracePacket { sequence_flags: STATE_CLEARED, ..Default::default() })?;
        Ok(sequence)
    }

    pub fn finish(mut self) -> io::Result<Vec<u8>> {
        self.compress()?;
        Ok(self.compressed)
    }

    fn write(&mut self, mut packet: TracePacket) -> io::Result<()> {
        if self.uncompressed.len() >= CHUNK_BYTES {
            self.compress()?;
        }
        packet.trusted_packet_sequence_id = self.id;
        encode(packet, &mut self.uncompressed)
    }

    fn compress(&mut self) -> io::Result<()> {
        let mut encoder = ZlibEncoder::new(Vec::new(), Compression::new(3));
        encoder.write_all(&self.uncompressed)?;
        self.uncompressed.clear();
        let compressed_packets = Some(encoder.finish()?);
        encode(TracePacket { compressed_packets, ..Default::default() }, &mut self.compressed)
    }

    fn add_track(&mut self, parent: Track, name: &str, own: TrackDescriptor) -> io::Result<Track> {
        self.tracks += 1;
        let uuid = u64::from(self.id) << 32 | u64::from(self.tracks);
        let rank = if parent.0 == Track::RUN.0 { self.id } else { self.tracks };
        let track_descriptor = Some(TrackDescriptor {
            uuid,
            name: name.into(),
            parent_uuid: Some(parent.0),
            sibling_order_rank: Some(rank as i32),
            ..own
        });
        self.write(TracePacket { track_descriptor, ..Default::default() })?;
        Ok(Track(uuid))
    }

    /// Adds a group, after the others in `parent`.
    pub fn group(&mut self, parent: Track, name: &str) -> io::Result<Track> {
        let own = TrackDescriptor { child_ordering: EXPLICIT_ORDER, ..Default::default() };
        self.add_track(parent, name, own)
    }

    /// Adds a track for slices. Perfetto draws those of one name and parent as one row.
    pub fn track(&mut self, parent: Track, name: &str) -> io::Result<Track> {
        self.add_track(parent, name, TrackDescriptor::default())
    }

    /// Adds a counter of bytes, with its values.
    pub fn counter(
        &mut self,
        parent: Track,
        name: &str,
        description: String,
        live: &Steps,
    ) -> io::Result<()> {
        let counter = Some(CounterDescriptor { unit: BYTES });
        let own = TrackDescriptor { counter, description, ..Default::default() };
        let track = self.add_track(parent, name, own)?;
        live.points().iter().try_for_each(|&(time, bytes)| {
            let event = TrackEvent { counter_value: Some(bytes.0), ..Default::default() };
            self.event(track, time, EventType::Counter, event)
        })
    }

    /// Adds a slice with those inside it. They are in order of their starts, the longer first, and
    /// none crosses the edge of another.
    pub fn nest(&mut self, track: Track, slices: Vec<Slice<'a>>) -> io::Result<()> {
        let mut open = Vec::<Span>::new();
        for slice in slices {
            while let Some(last) = open.pop_if(|last| !last.encloses(slice.span)) {
                self.end(track, last)?;
            }
            open.extend((!slice.is_instant).then_some(slice.span));
            self.begin(track, slice)?;
        }
        open.into_iter().rev().try_for_each(|span| self.end(track, span))
    }

    fn end(&mut self, track: Track, span: Span) -> io::Result<()> {
        self.event(track, span.stop, EventType::End, TrackEvent::default())
    }

    fn begin(&mut self, track: Track, slice: Slice<'a>) -> io::Result<()> {
        let event = TrackEvent {
            category_iids: Some(self.intern(Text::Category, slice.category.into())),
            name_iid: Some(self.intern(Text::Name, slice.name)),
            debug_annotations: (slice.arguments.into_iter())
                .map(|(name, value)| self.argument(name, value))
                .collect(),
            flow_ids: slice.tails,
            terminating_flow_ids: slice.heads,
            ..Default::default()
        };
        let kind = if slice.is_instant { EventType::Instant } else { EventType::Begin };
        self.event(track, slice.span.start, kind, event)
    }

    fn argument(&mut self, name: &'static str, value: Value<'a>) -> DebugAnnotation {
        let name_iid = self.intern(Text::Argument, name.into());
        let mut argument = DebugAnnotation { name_iid, ..Default::default() };
        match value {
            Value::Flag => argument.bool_value = Some(true),
            Value::Number(number) => argument.int_value = Some(number),
            Value::Text(text) => argument.string_value_iid = Some(self.intern(Text::Value, text)),
        }
        argument
    }

    fn event(
        &mut self,
        track: Track,
        time: Nanos,
        kind: EventType,
        event: TrackEvent,
    ) -> io::Result<()> {
        // A trace has no times below 0, where samples may lie.
        let time = Span::at(time).clip(self.window).start - self.window.start.min(Nanos::ZERO);
        let interned_data = self.new_texts.take();
        self.write(TracePacket {
            timestamp: Some(time.0 as u64),
            track_event: Some(TrackEvent { r#type: kind as i32, track_uuid: track.0, ..event }),
            interned_data,
            sequence_flags: NEEDS_STATE,
            ..Default::default()
        })
    }

    fn intern(&mut self, kind: Text, text: Cow<'a, str>) -> u64 {
        let known = &mut self.texts[kind as usize];
        let iid = known.len() as u64 + 1;
        *known.entry(text).or_insert_with_key(|text| {
            let new = self.new_texts.get_or_insert_default();
            let list = match kind {
                Text::Category => &mut new.event_categories,
                Text::Name => &mut new.event_names,
                Text::Argument => &mut new.debug_annotation_names,
                Text::Value => &mut new.debug_annotation_string_values,
            };
            list.push(Interned { iid, name: text.to_string() });
            iid
        })
    }
}
