//! Between the form in which an API version shows an object and the one in which it is stored.

use std::borrow::Cow;

use serde_json::Value;

use super::{Conversion, Form, Kind, autoscaling, defaults, event};
use crate::fake::{
    schema::{Nulls, Schema},
    types::{AUTOSCALER, EVENT},
};

impl Kind {
    pub(crate) fn to_storage(&self, value: &mut Value) {
        match &self.conversion {
            None | Some(Conversion::Webhook) => {}
            Some(Conversion::Event) => {
                event::to_core(value);
                EVENT.normalize(value);
            }
            Some(Conversion::Autoscaler) => {
                autoscaling::to_v2(value);
                AUTOSCALER.normalize(value);
                defaults::fill(&AUTOSCALER, value);
            }
            Some(Conversion::Schema(stored)) => fit(stored, value),
        }
    }

    pub(crate) fn to_served<'a>(&self, stored: &'a Value) -> Cow<'a, Value> {
        let Some(conversion) = &self.conversion else {
            return Cow::Borrowed(stored);
        };
        let mut value = stored.clone();
        match conversion {
            Conversion::Event => event::from_core(&mut value),
            Conversion::Autoscaler => autoscaling::from_v2(&mut value),
            Conversion::Schema(_) | Conversion::Webhook => {}
        }
        match &self.form {
            Form::Builtin(of) => of.normalize(&mut value),
            Form::Custom(schema) => fit(schema, &mut value),
        }
        Cow::Owned(value)
    }

    /// Gives a stored form the zero values that Go would, and no others. Without that, JSON and
    /// protobuf would show it differently.
    pub(crate) fn normalize(&self, stored: &mut Value) {
        match (&self.conversion, &self.form) {
            (Some(Conversion::Event), _) => EVENT.normalize(stored),
            (Some(Conversion::Autoscaler), _) => AUTOSCALER.normalize(stored),
            (_, Form::Builtin(of)) => of.normalize(stored),
            (_, Form::Custom(_)) => {}
        }
    }
}

fn fit(schema: &Schema, value: &mut Value) {
    schema.prune_resource(value, Nulls::Drop, &mut Vec::new());
    schema.fill_defaults(value);
}
