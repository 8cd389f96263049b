//! A field that is being validated.

use std::{collections::BTreeSet, fmt::Display, ops::RangeInclusive};

use serde_json::Value;

use super::{
    Causes, Json, Reason, join, lookup,
    names::{self, Syntax},
    quantity::percentage,
};

/// A value that knows its path, and where to report what is wrong with it.
///
/// A rule about a value passes if it is unset. Only [`Self::required`] asks for one.
pub(crate) struct Check<'a> {
    pub(crate) value: &'a Value,
    parent: Option<(&'a Check<'a>, Step<'a>)>,
    causes: &'a Causes,
}

enum Step<'a> {
    Field(&'a str),
    Index(usize),
    Key(&'a str),
}

impl<'a> Check<'a> {
    pub(crate) fn new(object: &'a Value, causes: &'a Causes) -> Self {
        Self {
            value: object,
            parent: None,
            causes,
        }
    }

    fn child(&'a self, value: &'a Value, step: Step<'a>) -> Self {
        Self {
            value,
            parent: Some((self, step)),
            causes: self.causes,
        }
    }

    /// The field at a dotted path below this one.
    pub(crate) fn get(&'a self, path: &'a str) -> Self {
        self.child(lookup(self.value, path), Step::Field(path))
    }

    /// A value that a real server reports under a path that is not its own.
    pub(crate) fn renamed(&'a self, path: &'a str, value: &'a Value) -> Self {
        self.child(value, Step::Field(path))
    }

    /// The field at a dotted path below this one, unless it is unset.
    pub(crate) fn find(&'a self, path: &'a str) -> Option<Self> {
        Some(self.get(path)).filter(Self::is_set)
    }

    pub(crate) fn items(&'a self) -> impl Iterator<Item = Self> {
        let items = self.value.items().iter().enumerate();
        items.map(|(index, item)| self.child(item, Step::Index(index)))
    }

    /// The entries of a map.
    pub(crate) fn entries(&'a self) -> impl Iterator<Item = (&'a str, Self)> {
        let members = self.value.members();
        members.map(|(key, value)| (key.as_str(), self.child(value, Step::Key(key))))
    }

    pub(crate) fn text(&self) -> &'a str {
        self.value.text()
    }

    pub(crate) fn is_set(&self) -> bool {
        match self.value {
            Value::Null => false,
            Value::String(text) => !text.is_empty(),
            Value::Array(items) => !items.is_empty(),
            _ => true,
        }
    }

    fn path(&self) -> String {
        match &self.parent {
            None => String::new(),
            Some((parent, Step::Field(name))) => join(&parent.path(), name),
            Some((parent, Step::Index(index))) => format!("{}[{index}]", parent.path()),
            Some((parent, Step::Key(key))) => format!("{}[{key}]", parent.path()),
        }
    }

    pub(crate) fn refuse(&self, reason: Reason, detail: impl Display) {
        self.causes.add(reason, &self.path(), detail);
    }

    pub(crate) fn invalid(&self, why: impl Display) {
        self.causes.invalid(&self.path(), self.value, why);
    }

    pub(crate) fn required(&self) -> &Self {
        if !self.is_set() {
            self.refuse(Reason::Required, "");
        }
        self
    }

    pub(crate) fn forbidden(&self, why: impl Display) {
        if self.is_set() {
            self.refuse(Reason::Forbidden, why);
        }
    }

    pub(crate) fn unchanged(&self, old: &Value) {
        if self.value != old {
            self.invalid("field is immutable");
        }
    }

    pub(crate) fn no_longer_than(&self, most: usize) {
        if self.text().len() > most {
            self.invalid(format_args!("must be no more than {most} characters"));
        }
    }

    /// A port's number, or its name where a text is allowed.
    pub(crate) fn port(&self) {
        self.within(1..=65535);
        if self.value.is_string() {
            self.check_text(self.text(), names::PORT_NAME);
        }
    }

    /// A count, or a text such as `25%`.
    pub(crate) fn count_or_percentage(&self) {
        self.at_least(0);
        if self.value.is_string() && percentage(self.value).is_none() {
            self.invalid(
                "a valid percent string must be a numeric string followed by an ending '%'",
            );
        }
    }

    /// The same, for a part of a whole.
    pub(crate) fn count_or_share(&self) {
        self.count_or_percentage();
        if percentage(self.value).is_some_and(|share| share > 100) {
            self.invalid("must not be greater than 100%");
        }
    }

    pub(crate) fn one_of(&self, allowed: &[&str]) {
        if self.is_set() && !allowed.contains(&self.text()) {
            let allowed = allowed.join("\", \"");
            let detail = format!("{}: supported values: \"{allowed}\"", self.value);
            self.refuse(Reason::NotSupported, detail);
        }
    }

    pub(crate) fn matches(&self, syntax: Syntax) {
        if self.is_set() {
            self.check_text(self.text(), syntax);
        }
    }

    /// Reports a text that belongs to this field, such as a key of it, if it is malformed.
    pub(crate) fn check_text(&self, text: &str, syntax: Syntax) {
        if !(syntax.accepts)(text) {
            self.causes.invalid(&self.path(), &text.into(), syntax.rule);
        }
    }

    pub(crate) fn within(&self, range: RangeInclusive<i64>) {
        if self
            .value
            .as_i64()
            .is_some_and(|number| !range.contains(&number))
        {
            let (least, most) = range.into_inner();
            self.invalid(format_args!(
                "must be between {least} and {most}, inclusive"
            ));
        }
    }

    pub(crate) fn at_least(&self, least: i64) {
        if self.value.as_i64().is_some_and(|number| number < least) {
            self.invalid(format_args!("must be greater than or equal to {least}"));
        }
    }

    /// No two items of this list may have the same `key`.
    pub(crate) fn unique(&'a self, key: &'a str) {
        let mut seen = BTreeSet::new();
        for item in self.items() {
            if let Some(field) = item.find(key)
                && !seen.insert(field.value.to_string())
            {
                field.refuse(Reason::Duplicate, field.value);
            }
        }
    }

    /// Exactly one of these members must be set. `what` names them in the message.
    pub(crate) fn exactly_one(&self, what: &str, members: &[&str]) {
        let mut set = members.iter().filter(|key| self.get(key).is_set());
        if set.next().is_none() {
            self.refuse(Reason::Required, format_args!("must specify a {what}"));
        }
        for key in set {
            self.get(key)
                .forbidden(format_args!("may not specify more than 1 {what}"));
        }
    }
}
