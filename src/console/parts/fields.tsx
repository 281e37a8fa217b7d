import type { ComponentChildren, InputHTMLAttributes, Ref, TargetedEvent, TextareaHTMLAttributes, VNode } from 'preact';
import { useId, useState } from 'preact/hooks';

export interface Bound<Value> {
  value: Value;
  set(value: Value): void;
}

export type Bind<Values> = <Name extends keyof Values>(name: Name) => Bound<Values[Name]>;

/** A form's values, and a way to hand each to its field. */
export function useForm<Values extends object>(initial: Values | (() => Values)): [Values, Bind<Values>] {
  const [values, setValues] = useState(initial);
  return [
    values,
    (name) => ({ value: values[name], set: (value) => setValues((last) => ({ ...last, [name]: value })) }),
  ];
}

export function numberIn(text: string): number | undefined {
  return text === '' ? undefined : Number(text);
}

interface Labelled {
  label: ComponentChildren;
  hint?: ComponentChildren;
}

interface FieldProps extends Labelled {
  look?: 'wide' | 'dollars';
  children(wiring: { id: string; 'aria-describedby': string | undefined }): VNode;
}

function Field({ label, hint, look, children }: FieldProps): VNode {
  const id = useId();
  return (
    <div class={look ? `field ${look}` : 'field'}>
      <label for={id}>{label}</label>
      {children({ id, 'aria-describedby': hint ? `${id}-hint` : undefined })}
      {hint && <small id={`${id}-hint`}>{hint}</small>}
    </div>
  );
}

const typed =
  (set: (value: string) => void) =>
  ({ currentTarget }: TargetedEvent<HTMLInputElement | HTMLTextAreaElement | HTMLSelectElement>) =>
    set(currentTarget.value);

type Events = 'onBlur' | 'onKeyDown';
type Attributes = 'placeholder' | 'required' | 'min' | 'max' | 'step' | 'autocomplete' | 'autofocus' | Events;

interface InputProps extends Omit<FieldProps, 'children'>, Bound<string>, Pick<InputHTMLAttributes, Attributes> {
  type?: 'search' | 'number' | 'date' | 'password';
  suggestions?: string[];
}

export function TextField({ label, hint, look, set, type, suggestions, ...input }: InputProps): VNode {
  const list = useId();
  // Preact's types have a set of attributes for each type of input, and cannot follow one that varies.
  const kind = { type: type as 'text', list: suggestions && list };
  return (
    <Field label={label} hint={hint} look={look}>
      {(wiring) => (
        <>
          <input dir="auto" autocomplete="off" {...kind} {...wiring} {...input} onInput={typed(set)} />
          <datalist id={list}>
            {suggestions?.map((text) => (
              <option key={text} value={text} />
            ))}
          </datalist>
        </>
      )}
    </Field>
  );
}

export function CountField(props: InputProps): VNode {
  return <TextField {...props} type="number" min={1} />;
}

export function DollarField(props: InputProps): VNode {
  return <TextField {...props} look="dollars" type="number" min={0} step="any" />;
}

type AreaProps = Labelled & Bound<string> & TextareaHTMLAttributes & { area?: Ref<HTMLTextAreaElement> };

export function TextArea({ label, hint, set, area, rows = 3, ...input }: AreaProps): VNode {
  return (
    <Field label={label} hint={hint}>
      {(wiring) => <textarea {...wiring} {...input} ref={area} rows={rows} dir="auto" onInput={typed(set)} />}
    </Field>
  );
}

export type Option<Value extends string = string> = readonly [value: Value, label: string];

interface SelectProps<Value extends string> extends Labelled, Bound<Value> {
  /** A value alone is its own label. */
  options: readonly (Option<Value> | Value)[];
}

export function Select<Value extends string>({ label, hint, value, set, options }: SelectProps<Value>): VNode {
  const shown = options.map((option): Option<Value> => (typeof option === 'string' ? [option, option] : option));
  // A value from the address or from an earlier file is in force, so it must be seen.
  if (!shown.some(([each]) => each === value)) shown.push([value, value]);
  return (
    <Field label={label} hint={hint}>
      {(wiring) => (
        <select {...wiring} value={value} onChange={typed((chosen) => set(chosen as Value))}>
          {shown.map(([each, text]) => (
            <option key={each} value={each}>
              {text}
            </option>
          ))}
        </select>
      )}
    </Field>
  );
}

export function Checkbox({ label, value, set }: Labelled & Bound<boolean>): VNode {
  return (
    <label class="check">
      <input type="checkbox" checked={value} onChange={({ currentTarget }) => set(currentTarget.checked)} />
      <span dir="auto">{label}</span>
    </label>
  );
}

export function Checkboxes({ label, value, set, names }: Labelled & Bound<string[]> & { names: string[] }): VNode {
  const choose = (name: string, isOn: boolean): void =>
    set(names.filter((each) => (each === name ? isOn : value.includes(each))));
  return (
    <fieldset>
      <legend>{label}</legend>
      <div class="checks">
        {names.map((name) => (
          <Checkbox key={name} label={name} value={value.includes(name)} set={(isOn) => choose(name, isOn)} />
        ))}
      </div>
    </fieldset>
  );
}

export function Radios<Value extends string>(props: Labelled & Bound<Value> & { options: Option<Value>[] }): VNode {
  const name = useId();
  return (
    <fieldset>
      <legend>{props.label}</legend>
      <div class="segments">
        {props.options.map(([value, label]) => (
          <label key={value}>
            <input type="radio" name={name} checked={value === props.value} onChange={() => props.set(value)} />
            {label}
          </label>
        ))}
      </div>
    </fieldset>
  );
}
