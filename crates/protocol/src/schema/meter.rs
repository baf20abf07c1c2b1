//! Counting the work of a validation.
//!
//! `jsonschema` has no limit on work, but reads values through a trait. Ours charges for every
//! look, and once the meter is spent shows only `null`, so the validator has nowhere left to go.
//! The verdict of a spent run means nothing.

use std::{borrow::Cow, cell::Cell, ops::ControlFlow};

use jsonschema::JsonType;
use jsonschema::json::{Array, Json, Node, NodeIdentity, Object, SerdeJson};
use serde_json::{Number, Value};

use super::{pattern::Patterns, shape::Shape};
use crate::json::{self, Items, Kind, MAX_DEPTH, Members};

/// Bytes that are compared, hashed or copied in one step.
const BYTES_PER_STEP: u64 = 8;
/// Entering an item or a member, with the validator's bookkeeping.
const CHILD_STEPS: u64 = 4;
/// Subschemas that can be applied in one step when they do not look at the value.
const SUBSCHEMAS_PER_STEP: u64 = 8;
/// `multipleOf` may do arithmetic on big fractions.
const NUMBER_STEPS: u64 = 4;
/// Sorting a value for `uniqueItems`, or noting a member as unexpected, takes memory as well.
const KEPT_VALUE_STEPS: u64 = 8;
/// Errors to gather before choosing those to report. Branches of `anyOf` count too.
const MAX_GATHERED_ERRORS: u64 = 1024;

#[derive(Clone, Copy, Default)]
pub(super) struct Size {
    pub(super) values: u64,
    /// Of strings and keys.
    pub(super) bytes: u64,
    /// Exact up to `MAX_DEPTH`, and one more for anything deeper.
    pub(super) depth: u64,
    pub(super) longest_pointer: u64,
}

/// What has a [`Size`]: a value under test, or a part of a schema.
pub(super) trait Tree: Copy {
    fn text_bytes(self) -> usize;
    /// Visits each item or member, with the length of its key.
    fn for_each_child(self, visit: impl FnMut(usize, Self));
}

impl Tree for &Value {
    fn text_bytes(self) -> usize {
        self.as_str().map_or(0, str::len)
    }

    fn for_each_child(self, mut visit: impl FnMut(usize, Self)) {
        match self {
            Value::Array(items) => items.iter().for_each(|item| visit(0, item)),
            Value::Object(members) => {
                members.iter().for_each(|(key, member)| visit(key.len(), member))
            }
            _ => {}
        }
    }
}

impl Tree for json::Node<'_> {
    fn text_bytes(self) -> usize {
        json::Node::text_bytes(self)
    }

    fn for_each_child(self, mut visit: impl FnMut(usize, Self)) {
        self.items().for_each(|item| visit(0, item));
        Members::of(self).for_each(|(key, member)| visit(key.text_bytes(), member));
    }
}

impl Size {
    pub(super) fn of(value: impl Tree) -> Self {
        let mut size = Self::default();
        size.add(value, 0, 0);
        size
    }

    fn add(&mut self, value: impl Tree, depth: u64, pointer: u64) {
        /// A slash and an array index.
        const SEGMENT_BYTES: u64 = 8;
        self.values += 1;
        self.depth = self.depth.max(depth);
        self.longest_pointer = self.longest_pointer.max(pointer);
        if depth <= MAX_DEPTH as u64 {
            self.bytes += value.text_bytes() as u64;
            value.for_each_child(|key_bytes, child| {
                self.bytes += key_bytes as u64;
                self.add(child, depth + 1, pointer + SEGMENT_BYTES + key_bytes as u64);
            });
        }
    }

    fn steps(self) -> u64 {
        self.values + self.bytes / BYTES_PER_STEP
    }
}

pub(super) struct Meter<'a> {
    steps_left: Cell<u64>,
    errors_left: Cell<u64>,
    is_spent: Cell<bool>,
    steps_per_child: u64,
    patterns: &'a Patterns,
}

impl<'a> Meter<'a> {
    pub(super) fn new(steps: u64, shape: &Shape, patterns: &'a Patterns) -> Self {
        Self {
            steps_left: Cell::new(steps),
            errors_left: Cell::new(MAX_GATHERED_ERRORS),
            is_spent: Cell::new(false),
            steps_per_child: CHILD_STEPS + shape.fan_out / SUBSCHEMAS_PER_STEP,
            patterns,
        }
    }

    pub(super) fn node(&'a self, value: json::Node<'a>) -> Watched<'a> {
        Watched { inner: value, meter: self }
    }

    pub(super) fn steps_left(&self) -> u64 {
        self.steps_left.get()
    }

    pub(super) fn is_spent(&self) -> bool {
        self.is_spent.get()
    }

    pub(super) fn stop_after_errors(&self, errors: u64) {
        self.errors_left.set(errors.min(MAX_GATHERED_ERRORS));
    }

    /// Pays for work that is about to be done. If that fails, the work must be skipped.
    pub(super) fn charge(&self, steps: u64) -> bool {
        self.take(&self.steps_left, steps)
    }

    /// Ends the run.
    pub(super) fn give_up(&self) {
        self.is_spent.set(true);
    }

    fn take(&self, counter: &Cell<u64>, amount: u64) -> bool {
        match counter.get().checked_sub(amount) {
            Some(left) => counter.set(left),
            None => self.give_up(),
        }
        !self.is_spent()
    }

    fn child(&'a self, value: json::Node<'a>, extra_steps: u64) -> Option<Watched<'a>> {
        self.charge(self.steps_per_child.saturating_add(extra_steps)).then(|| self.node(value))
    }
}

/// The representation that the validator is compiled for.
pub(super) struct Metered;

/// A part of the value, and the meter that looking at it is charged to.
#[derive(Clone)]
pub(super) struct Watched<'a> {
    inner: json::Node<'a>,
    pub(super) meter: &'a Meter<'a>,
}

impl<'a> Watched<'a> {
    fn look(&self, steps: u64) -> json::Node<'a> {
        if self.meter.charge(steps) { self.inner } else { json::Node::NULL }
    }
}

impl Json for Metered {
    type Node<'a> = Watched<'a>;
    type PreparedKey = String;
    type StringBuffer = ();

    const KEYS_PER_LOOKUP: usize = SerdeJson::KEYS_PER_LOOKUP;
    const SORTED_MEMBERS: bool = true;
    const ACYCLIC: bool = true;

    fn prepare_key(key: &str) -> String {
        key.to_owned()
    }

    fn with_string_node<T>(_: &mut (), _: &str, _: impl FnOnce(Self::Node<'_>) -> T) -> T {
        unreachable!("only `try_for_each_name_node` calls this, and ours does not")
    }
}

impl<'a> Node<'a, Metered> for Watched<'a> {
    type Object = Watched<'a>;
    type Array = Watched<'a>;
    type Number = Number;

    fn as_object(&self) -> Option<Self::Object> {
        self.look(1).is_object().then(|| self.clone())
    }

    fn as_array(&self) -> Option<Self::Array> {
        self.look(1).is_array().then(|| self.clone())
    }

    fn as_string(&self) -> Option<Cow<'a, str>> {
        let bytes = self.inner.text_bytes() as u64;
        self.look(1 + bytes / BYTES_PER_STEP).as_str().map(Cow::Borrowed)
    }

    fn as_number(&self) -> Option<Number> {
        self.look(NUMBER_STEPS).as_number()
    }

    fn as_boolean(&self) -> Option<bool> {
        self.look(1).as_bool()
    }

    fn is_null(&self) -> bool {
        self.look(1).is_null()
    }

    fn json_type(&self) -> JsonType {
        match self.look(1).kind {
            Kind::Null => JsonType::Null,
            Kind::Bool => JsonType::Boolean,
            Kind::Unsigned | Kind::Negative | Kind::Float => JsonType::Number,
            Kind::String => JsonType::String,
            Kind::Array => JsonType::Array,
            Kind::Object => JsonType::Object,
        }
    }

    fn equals_value(&self, expected: &Value) -> bool {
        !self.meter.is_spent() && self.look(Size::of(expected).steps()).equals(expected)
    }

    /// The validator asks for this only to put it in an error. Answering with a mark keeps the
    /// value out of every message, and tells real errors from those of a spent meter.
    fn to_value(&self) -> Cow<'a, Value> {
        Cow::Owned(Value::Bool(self.meter.take(&self.meter.errors_left, 1)))
    }

    fn identity(&self) -> Option<NodeIdentity> {
        Some(NodeIdentity::new(self.inner.address()))
    }
}

impl<'a> Object<'a, Metered> for Watched<'a> {
    type Node = Watched<'a>;
    type MemberName = &'a str;
    type MembersIter = Children<'a, Members<'a>>;

    fn len(&self) -> usize {
        self.inner.children
    }

    fn get(&self, key: &String) -> Option<Self::Node> {
        self.meter.charge(1 + key.len() as u64 / BYTES_PER_STEP);
        self.meter.child(self.inner.find(key)?, 0)
    }

    fn members(&self) -> Self::MembersIter {
        Children { inner: Members::of(self.inner), meter: self.meter }
    }

    fn try_for_each_name_node<B>(
        &self,
        _: &mut (),
        mut visit: impl FnMut(Watched<'_>) -> ControlFlow<B>,
    ) -> ControlFlow<B> {
        let mut members = self.members();
        while let Some((name, _)) = members.next_member() {
            visit(self.meter.node(name))?;
        }
        ControlFlow::Continue(())
    }
}

impl<'a> Array<'a, Metered> for Watched<'a> {
    type Node = Watched<'a>;
    type ElementsIter = Children<'a, Items<'a>>;

    fn len(&self) -> usize {
        self.inner.children
    }

    fn elements(&self) -> Self::ElementsIter {
        Children { inner: Items::of(self.inner), meter: self.meter }
    }

    fn is_unique(&self) -> bool {
        let steps = self.inner.items().map(|item| Size::of(item).steps() * KEPT_VALUE_STEPS).sum();
        self.meter.charge(steps) && self.inner.has_unique_items()
    }
}

/// Items or members, which end early when the meter is spent.
pub(super) struct Children<'a, I> {
    inner: I,
    meter: &'a Meter<'a>,
}

impl<'a> Iterator for Children<'a, Items<'a>> {
    type Item = Watched<'a>;

    fn next(&mut self) -> Option<Self::Item> {
        self.meter.child(self.inner.next()?, 0)
    }
}

impl<'a> Iterator for Children<'a, Members<'a>> {
    type Item = (&'a str, Watched<'a>);

    fn next(&mut self) -> Option<Self::Item> {
        self.next_member().map(|(key, member)| (key.text(), member))
    }
}

impl<'a> Children<'a, Members<'a>> {
    fn next_member(&mut self) -> Option<(json::Node<'a>, Watched<'a>)> {
        let (key, member) = self.inner.next().filter(|_| !self.meter.is_spent())?;
        let steps = self.meter.patterns.key_steps(key.text());
        let steps = steps.saturating_add(KEPT_VALUE_STEPS + key.text_bytes() as u64);
        Some((key, self.meter.child(member, steps)?))
    }
}
